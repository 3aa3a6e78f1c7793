// Figures as short text.

const NOTHING = "–";
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
const exact = (number) => Math.round(number).toLocaleString("en");

/** @param {number} number */
const rough = (number) => compact.format(number);

/** @param {number} share */
const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/**
 * @param {number} amount
 * @param {[number, string][]} units From the smallest, each with its size.
 */
function inUnits(amount, units) {
  const [size, unit] = units.findLast(([size]) => size <= amount) ?? units[0];
  return `${threeDigits.format(amount / size)} ${unit}`;
}

/** @param {number} ms */
const duration = (ms) => inUnits(ms, [[1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "d"]]);

/** @param {number} count */
const bytes = (count) => inUnits(count, [[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"]]);

/**
 * In the reader's time zone, with the date unless it is today.
 * @param {string | number} timestamp
 */
function clock(timestamp) {
  const time = new Date(timestamp);
  const dateStyle = time.toDateString() === new Date().toDateString() ? undefined : "medium";
  return time.toLocaleString("en-GB", { dateStyle, timeStyle: "medium" });
}

/** @param {Progress} report */
const endOf = (report) => Date.parse(report.timestamp) + report.batchDuration;
