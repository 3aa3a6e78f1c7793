//! End-to-end tests, linked once. They use the public API and the command line, against real servers.

mod api;
mod batch;
mod cli;
mod cluster;
mod custom;
mod declarative;
mod delta;
mod drivers;
mod event_time;
mod faults;
mod feed;
mod files;
mod handlers;
mod http;
mod kafka;
mod kinesis;
mod monitor;
mod postgres;
mod runtime;
mod sql;
mod state;
