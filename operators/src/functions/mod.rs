//! Stand-ins for the parts of DataFusion whose defaults are wrong for a stream. The planner swaps them in.

mod arithmetic;
mod clock;
mod pattern;
mod sum;
mod window;

pub use arithmetic::{checked_arithmetic, plain_arithmetic};
pub use clock::{is_clock, moving_clock};
pub use pattern::compiled_pattern;
pub use sum::{checked_sum, is_checked_sum};
pub(crate) use window::window_column;
pub use window::{TimeFunction, constant_length, only_in_group_by, time_type};
