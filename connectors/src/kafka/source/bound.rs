//! Where a first run starts, or where a table ends: as the user says it, and resolved to offsets.

use swiftwater_engine::{Error, Positions, Result};

use crate::OptionReader;
use crate::kafka::cluster::{Cluster, EARLIEST, LATEST};

/// The options that say it by offsets, by a time for each partition and by one time. A later one overrides.
type Names = [&'static str; 3];
const STARTING: Names = ["startingOffsets", "startingOffsetsByTimestamp", "startingTimestamp"];
const ENDING: Names = ["endingOffsets", "endingOffsetsByTimestamp", "endingTimestamp"];

pub struct Bound {
    /// `None` if the user said nothing.
    option: Option<&'static str>,
    point: Point,
    /// Whether a partition with no message at the time or later is at its end, and not an error.
    latest_if_no_message: bool,
}

enum Point {
    /// A time, [`EARLIEST`] or [`LATEST`] for every partition.
    Time(i64),
    Times(Positions),
    /// Offsets, [`EARLIEST`] or [`LATEST`].
    Offsets(Positions),
}

impl Bound {
    pub fn starting(options: &mut OptionReader, default: i64) -> Self {
        let strategy = options.choice("startingOffsetsByTimestampStrategy", &[("error", false), ("latest", true)]);
        Self::read(options, STARTING, default, strategy.unwrap_or(false))
    }

    pub fn ending(options: &mut OptionReader) -> Self {
        Self::read(options, ENDING, LATEST, true)
    }

    pub fn refuse_ending(options: &mut OptionReader) {
        for name in ENDING {
            options.refuse(name, "is for tables only; to read what is there and stop, use the AvailableNow trigger");
        }
    }

    fn read(options: &mut OptionReader, names: Names, default: i64, latest_if_no_message: bool) -> Self {
        let points = [
            options.parsed(names[0], |text| match text.trim().to_lowercase().as_str() {
                "earliest" => Ok(Point::Time(EARLIEST)),
                "latest" => Ok(Point::Time(LATEST)),
                _ => by_partition(text, EARLIEST, "`earliest`, `latest` or ").map(Point::Offsets),
            }),
            options.parsed(names[1], |text| by_partition(text, 0, "").map(Point::Times)),
            options.parsed(names[2], |text| match text.trim().parse() {
                Ok(millis @ 0..) => Ok(Point::Time(millis)),
                _ => Err(Error::invalid(format!("`{text}` is not a number of milliseconds since 1970"))),
            }),
        ];
        let given = names.into_iter().zip(points).filter_map(|(name, point)| Some((name, point?))).next_back();
        let (option, point) = given.unzip();
        Self { option, point: point.unwrap_or(Point::Time(default)), latest_if_no_message }
    }

    pub fn default_to(&mut self, edge: i64) {
        if self.option.is_none() {
            self.point = Point::Time(edge);
        }
    }

    pub fn is_default(&self) -> bool {
        self.option.is_none()
    }

    /// Whether the offsets are the user's, so that the broker may not have them.
    pub fn names_offsets(&self) -> bool {
        matches!(self.point, Point::Offsets(_))
    }

    /// A real offset for each of the partitions. Blocks.
    pub fn resolve(&self, cluster: &Cluster, partitions: &Positions) -> Result<Positions> {
        let (mut offsets, times) = match &self.point {
            Point::Time(time) => {
                (Positions::default(), partitions.iter().map(|(t, number, _)| (t, number, *time)).collect())
            }
            Point::Times(times) => (Positions::default(), self.naming_exactly(times, partitions)?.clone()),
            Point::Offsets(offsets) => (self.naming_exactly(offsets, partitions)?.clone(), unresolved(offsets)),
        };
        offsets.extend(cluster.offsets(&times)?.iter());
        let without_message = unresolved(&offsets);
        if let Some((topic, number, _)) = without_message.iter().find(|_| !self.latest_if_no_message) {
            let error = self.mistake(format!("partition {number} of `{topic}` has no message at that time or later"));
            return Err(error.with_help("to start at its end, set `startingOffsetsByTimestampStrategy = \"latest\"`"));
        }
        offsets.extend(cluster.edge(&without_message, LATEST)?.iter());
        Ok(offsets)
    }

    fn naming_exactly<'a>(&self, given: &'a Positions, partitions: &Positions) -> Result<&'a Positions> {
        for (these, those, problem) in [(partitions, given, "is left out"), (given, partitions, "is not read")] {
            if let Some((topic, number, _)) =
                these.iter().find(|(topic, number, _)| those.get(topic, *number).is_none())
            {
                let error = self.mistake(format!("partition {number} of `{topic}` {problem}"));
                return Err(error.with_help("name exactly the partitions that the source reads"));
            }
        }
        Ok(given)
    }

    pub fn mistake(&self, problem: String) -> Error {
        match self.option {
            Some(option) => Error::invalid(format!("option `{option}`: {problem}")).for_option(option),
            None => Error::invalid(problem),
        }
    }
}

fn unresolved(offsets: &Positions) -> Positions {
    offsets.iter().filter(|(_, _, offset)| *offset < 0).collect()
}

fn by_partition(json: &str, least: i64, other_forms: &str) -> Result<Positions> {
    let help = format!(r#"write {other_forms}JSON such as {{"orders":{{"0":120,"1":45}}}}"#);
    let numbers: Positions = serde_json::from_str(json)
        .map_err(|cause| Error::invalid(format!("cannot read `{json}`: {cause}")).with_help(help))?;
    let too_low = numbers.iter().map(|(_, _, number)| number).find(|number| *number < least);
    too_low.map_or(Ok(numbers), |number| Err(Error::invalid(format!("{number} is below {least}"))))
}
