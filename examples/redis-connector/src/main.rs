//! The `swiftwater` program with one format more.

fn main() -> std::process::ExitCode {
    swiftwater::cli::main_with([swiftwater_redis::format()])
}
