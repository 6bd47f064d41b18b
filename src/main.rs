/// glibc's allocator is slower for a request's many small allocations, and gives less back after a load.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    specgate::run()
}
