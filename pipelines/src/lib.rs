//! Swiftwater.

pub mod cli;
mod file;
mod planner;
