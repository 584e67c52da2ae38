#[global_allocator]
static ALLOCATOR: knowngood::Allocator = knowngood::Allocator;

fn main() -> std::process::ExitCode {
    knowngood::main()
}
