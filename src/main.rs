// Large matrices and sites are mostly small strings. It leaves `malloc`, and so CUDA's libraries, as they are.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    knowngood::main()
}
