//! Builds the network for WebAssembly, and serves its page to this machine alone.
//!
//!     cargo run -p browser [PORT]

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, thread};

const TARGET: &str = "wasm32-unknown-unknown";
const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    serve()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn serve() -> Outcome<()> {
    let port = env::args().nth(1).unwrap_or("8000".into());
    let port: u16 = port.parse().map_err(|_| format!("`{port}` is not a port number"))?;
    let listener = TcpListener::bind(("127.0.0.1", port)).map_err(|error| {
        format!("port {port}: {error}; name another, as in `cargo run -p browser 8001`")
    })?;
    let module = build()?;
    println!("open http://{}/", listener.local_addr()?);
    thread::scope(|scope| {
        // A browser opens connections that it does not use, so each gets a thread.
        for stream in listener.incoming().flatten() {
            scope.spawn(|| answer(stream, &module));
        }
    });
    Ok(())
}

/// Compiles `lib.rs`, and returns the path of the module.
fn build() -> Outcome<PathBuf> {
    let rustc =
        Command::new("rustc").args(["--print=target-libdir", "--target", TARGET]).output()?;
    if !Path::new(String::from_utf8(rustc.stdout)?.trim()).exists() {
        run(Command::new("rustup").args(["target", "add", TARGET]))?;
    }
    let program = env::current_exe()?;
    let target_dir = program.ancestors().nth(2).ok_or("start this with `cargo run`")?;
    run(Command::new(env!("CARGO"))
        .args(["build", "--release", "--lib", "--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .current_dir(FOLDER))?;
    Ok(target_dir.join(TARGET).join("release/browser.wasm"))
}

fn run(command: &mut Command) -> Outcome<()> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{command:?}: {status}").into()),
        Err(error) => Err(format!("{command:?}: {error}").into()),
    }
}

fn answer(mut stream: TcpStream, module: &Path) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = request.first().and_then(|line| line.split([' ', '?']).nth(1));
    let page = |name: &str| fs::read(Path::new(FOLDER).join("page").join(name));
    let (kind, body) = match path.and_then(|path| path.strip_prefix('/')) {
        Some("") => ("text/html", page("index.html")),
        Some(name @ "style.css") => ("text/css", page(name)),
        Some(name @ ("main.js" | "chart.js" | "pad.js" | "pixels.js" | "styles.js")) => {
            ("text/javascript", page(name))
        }
        Some("browser.wasm") => ("application/wasm", fs::read(module)),
        _ => ("text/plain", Err(io::ErrorKind::NotFound.into())),
    };
    let (status, kind, body) = match body {
        Ok(body) => ("200 OK", kind, body),
        Err(error) => ("404 Not Found", "text/plain", error.to_string().into_bytes()),
    };
    write!(stream, "HTTP/1.0 {status}\r\nContent-Type: {kind}\r\nCache-Control: no-store\r\n\r\n")?;
    stream.write_all(&body)
}
