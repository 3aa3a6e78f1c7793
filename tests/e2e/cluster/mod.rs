//! Several copies of one pipeline. The shared broker deals out their shares and carries their shuffles.

mod checkpoints;
mod fencing;
mod handlers;
mod membership;
mod queries;
mod refusals;
mod shop;
