//! The `dlferry` command.

fn main() -> std::process::ExitCode {
    dlferry::cli::run(std::env::args_os()).into()
}
