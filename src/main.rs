fn main() -> std::process::ExitCode {
    knowngood::main()
}
