// The JSON that the page reads, as far as it reads it. `board.rs` and `history.rs` write it.

type Health = "unknown" | "stopped" | "healthy" | "degraded" | "stalled" | "down";
type Positions = Record<string, Record<string, number>>;
type Content = Node | string;

interface Log {
  board: Board;
  histories: Record<string, Point[]>;
}

interface Board {
  name: string;
  flows: Flow[];
}

interface Flow {
  name: string;
  diagnosis: Diagnosis;
  progress: Progress | null;
  rows: Record<"read" | "added" | "written" | "filtered" | "absorbed" | "late" | "skipped" | "deadLettered", number>;
  numCheckpoints: number;
  checkpoints: { epoch: number; timestamp: string; durationMs: number; storageMs: number; sinkMs: number }[];
  badRows: { timestamp: string; step: string; position: string; reason: string }[];
  failures: { timestamp: string; reason: string }[];
  changes: { timestamp: string; diagnosis: Diagnosis }[];
}

interface Diagnosis {
  health: Health;
  sentence: string;
  stage: number | null;
}

interface Progress {
  timestamp: string;
  batchDuration: number;
  restarts: number;
  inputRowsPerSecond: number;
  processedRowsPerSecond: number;
  latencies: { e2eLatencyMs: { P50: number; P99: number } };
  eventTime?: { watermark: string | null; heldBy: string | null };
  stateOperators: { operatorName: string; numRowsTotal: number; memoryUsedBytes: number }[];
  sources: { endOffset: Positions; latestOffset: Positions | null }[];
  sink: { numOutputRows: number };
  stages: Stage[];
}

interface Stage {
  kind: "source" | "shuffle" | "sink" | "deadLetters";
  name: string;
  inputs: number[];
  byKey: boolean;
  steps: { description: string; load: number }[];
  actors: Actor[];
}

interface Actor {
  rowsIn: number;
  load: number;
  backpressure: number;
}

interface Point {
  start: number;
  end: number;
  seconds: number;
  arrived: number;
  read: number;
  written: number;
  latencies: number[][];
  lag: number | null;
  stateBytes: number;
}

interface ChartPlan {
  title: string;
  note: string;
  format: (value: number) => string;
  /** `colour` is a CSS variable. */
  lines: { label: string; colour: string; value: (point: Point) => number | null }[];
}
