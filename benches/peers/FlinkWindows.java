import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Flink's windowed count. The source parses, so each partition has its own watermark. Only the key is shuffled. */
public class FlinkWindows {
  static class Reader extends AbstractDeserializationSchema<Work.Sale> {
    private static final long serialVersionUID = 1;

    public Work.Sale deserialize(byte[] value) {
      return Work.parseSale(value);
    }
  }

  /** The accumulator is an array, so that counting allocates nothing. */
  static class Counter implements AggregateFunction<Long, long[], Long> {
    private static final long serialVersionUID = 1;

    public long[] createAccumulator() {
      return new long[1];
    }

    public long[] add(Long merchant, long[] count) {
      count[0]++;
      return count;
    }

    public Long getResult(long[] count) {
      return count[0];
    }

    public long[] merge(long[] count, long[] other) {
      count[0] += other[0];
      return count;
    }
  }

  static class Writer implements WindowFunction<Long, FlinkPeer.Message, Long, TimeWindow> {
    private static final long serialVersionUID = 1;

    public void apply(Long merchant, TimeWindow window, Iterable<Long> count, Collector<FlinkPeer.Message> out) {
      out.collect(FlinkPeer.Message.of(null, Work.json(new Work.Count(merchant, window.getStart() * 1000, count.iterator().next()))));
    }
  }

  static DataStream<FlinkPeer.Message> counts(Job job, StreamExecutionEnvironment env) {
    WatermarkStrategy<Work.Sale> watermarks = WatermarkStrategy.<Work.Sale>forBoundedOutOfOrderness(Duration.ofMillis(Job.DELAY_MS))
        .withTimestampAssigner((sale, kafkaTime) -> sale.sent_us / 1000);
    return env.fromSource(FlinkPeer.source(job, KafkaRecordDeserializationSchema.valueOnly(new Reader())), watermarks, "payments")
        .map(sale -> sale.merchant_id)
        .keyBy(merchant -> merchant)
        .window(TumblingEventTimeWindows.of(Duration.ofMillis(Job.WINDOW_MS)))
        .aggregate(new Counter(), new Writer());
  }
}
