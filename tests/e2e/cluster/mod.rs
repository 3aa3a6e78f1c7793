//! Several copies of one pipeline. The shared broker deals out their shares and carries their shuffles.

mod checkpoints;
mod handlers;
mod membership;
mod refusals;
mod shop;
