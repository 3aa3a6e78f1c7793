fn main() -> std::process::ExitCode {
    swiftwater::cli::main()
}
