use std::process::ExitCode;

// The system allocator is the largest cost in reading manifests, most of all in a static build.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    kubectl_safeguards::cli::run()
}
