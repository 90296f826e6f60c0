//! Downloads, from a stand-in for the hub on this machine.

use crate::*;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    /// Every request gets a sign-in page.
    Portal,
    /// This file is a sign-in page, of this content type.
    Page(&'static str, &'static str),
    /// Half of this file comes, after its whole length.
    Cut(&'static str),
    /// Half of this file comes, and no length.
    CutQuietly(&'static str),
    /// The model needs the token `secret`.
    Private,
}

#[derive(Default)]
struct State {
    fault: Fault,
    requests: usize,
}

/// Serves one model as `owner/model`, which was once `old`.
struct Hub {
    endpoint: String,
    state: Arc<Mutex<State>>,
    _model: Folder,
}

impl Hub {
    fn start() -> Outcome<Self> {
        let model = texts::small_gpt2()?.0;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let endpoint = format!("http://{}", listener.local_addr()?);
        let state = Arc::<Mutex<State>>::default();
        let (shared, root) = (state.clone(), PathBuf::from(model.root()));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                state.requests += 1;
                drop(answer(stream, &root, state.fault)); // the client may hang up
            }
        });
        Ok(Self { endpoint, state, _model: model })
    }

    fn set(&self, fault: Fault) {
        self.state.lock().unwrap().fault = fault;
    }

    fn requests(&self) -> usize {
        self.state.lock().unwrap().requests
    }

    /// Runs a program on the model `id`, with no variables but these.
    fn run(&self, id: &str, home: &Folder, variables: &[(&str, &str)]) -> Outcome<String> {
        let mut command = Command::new(GENERATE);
        command.args(["--model", id, "--prompt", "b c", "--tokens", "1"]).env_clear();
        command.env("HF_ENDPOINT", &self.endpoint);
        command.env("HOME", home.root()).env("USERPROFILE", home.root());
        output(command.envs(variables.iter().copied()))
    }
}

fn answer(mut stream: TcpStream, root: &Path, fault: Fault) -> Outcome {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = request.first().and_then(|line| line.split(' ').nth(1)).ok_or("no request")?;
    let file = path.splitn(6, '/').last().unwrap_or_default();
    let mut reply = |status: &str, header: &str, body: &[u8]| {
        write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n{header}\r\n\r\n")?;
        Ok(stream.write_all(if request[0].starts_with("HEAD") { &[] } else { body })?)
    };
    let page = b"<!DOCTYPE html><html><body>Please sign in</body></html>";
    if fault == Fault::Portal {
        return reply("200 OK", "Content-Type: text/html", page);
    }
    if fault == Fault::Private && !request.iter().any(|line| line.ends_with(": Bearer secret")) {
        return reply("401 Unauthorized", "Content-Length: 0", &[]);
    }
    if let Some(rest) = path.strip_prefix("/old/") {
        return reply("307 Temporary Redirect", &format!("Location: /owner/model/{rest}"), &[]);
    }
    let (true, Ok(body)) = (path.starts_with("/owner/model/"), fs::read(root.join(file))) else {
        return reply("404 Not Found", "Content-Length: 0", &[]);
    };
    let commit = format!("X-Repo-Commit: {COMMIT}");
    let whole = format!("{commit}\r\nContent-Length: {}", body.len());
    match fault {
        Fault::Page(name, kind) if name == file => {
            reply("200 OK", &format!("Content-Type: {kind}"), page)
        }
        Fault::Cut(name) if name == file => reply("200 OK", &whole, &body[..body.len() / 2]),
        Fault::CutQuietly(name) if name == file => {
            reply("200 OK", &commit, &body[..body.len() / 2])
        }
        _ => reply("200 OK", &whole, &body),
    }
}

#[test]
fn a_bad_download_is_an_error_and_is_tried_again() -> Outcome {
    let (hub, home) = (Hub::start()?, Folder::new()?);
    let snapshot =
        home.path(&format!(".cache/huggingface/hub/models--owner--model/snapshots/{COMMIT}"));
    for (fault, cause) in [
        (Fault::Portal, "sign-in page"),
        (Fault::CutQuietly("config.json"), "cut short"),
        (Fault::Page("model.safetensors", "text/html; charset=utf-8"), "sign-in page"),
        (Fault::Page("model.safetensors", "application/octet-stream"), "web page"),
        (Fault::Cut("model.safetensors"), "did not give its model.safetensors"),
        (Fault::CutQuietly("model.safetensors"), "cut short"),
        (Fault::Page("tokenizer.json", "text/plain"), "damaged"),
    ] {
        hub.set(fault);
        assert_fails(hub.run("owner/model", &home, &[]), cause);
    }
    hub.set(Fault::None);
    let text = hub.run("owner/model", &home, &[])?;
    assert_eq!(fs::read_dir(snapshot)?.count(), 3, "a draft is left");

    // The cache also knows which files the model lacks.
    let requests = hub.requests();
    assert_eq!(hub.run("owner/model", &home, &[])?, text);
    assert_eq!(hub.requests(), requests);

    assert_eq!(hub.run("old", &home, &[])?, text);
    assert_fails(hub.run("owner/misspelt", &home, &[]), "no such model");
    Ok(())
}

#[test]
fn the_cache_is_where_python_keeps_it() -> Outcome {
    let (hub, home) = (Hub::start()?, Folder::new()?);
    let [xdg, hf, cache] = ["xdg", "hf", "cache"].map(|name| home.path(name));
    let variables = [("XDG_CACHE_HOME", &*xdg), ("HF_HOME", &*hf), ("HF_HUB_CACHE", &*cache)];
    // Each variable overrules those before it.
    for (last, place) in ["xdg/huggingface/hub", "hf/hub", "cache"].into_iter().enumerate() {
        hub.run("owner/model", &home, &variables[..=last])?;
        let reference = home.path(&format!("{place}/models--owner--model/refs/main"));
        assert_eq!(fs::read_to_string(reference)?, COMMIT);
    }
    assert!(!fs::exists(home.path(".cache"))?);
    Ok(())
}

#[test]
fn offline_nothing_is_asked_of_the_hub() -> Outcome {
    let (hub, home, offline) = (Hub::start()?, Folder::new()?, [("HF_HUB_OFFLINE", "true")]);
    assert_fails(hub.run("owner/model", &home, &offline), "HF_HUB_OFFLINE is set");
    assert_eq!(hub.requests(), 0);

    let text = hub.run("owner/model", &home, &[("HF_HUB_OFFLINE", "0")])?;
    fs::remove_dir_all(home.path(".cache/huggingface/hub/models--owner--model/.no_exist"))?;
    let requests = hub.requests();
    assert_eq!(hub.run("owner/model", &home, &offline)?, text);
    assert_eq!(hub.requests(), requests);

    // A file that was never asked for may be what says how a sentence model pools.
    let mut embed = Command::new(EMBED);
    embed.args(["--model", "owner/model", "b"]).env_clear().envs(offline);
    embed.env("HF_ENDPOINT", &hub.endpoint).env("HF_HOME", home.path(".cache/huggingface"));
    assert_fails(output(&mut embed), "no modules.json in the cache");
    Ok(())
}

#[test]
fn a_token_opens_a_private_model() -> Outcome {
    let (hub, home) = (Hub::start()?, Folder::new()?);
    hub.set(Fault::Private);
    assert_fails(hub.run("owner/model", &home, &[]), "set HF_TOKEN");
    let text = hub.run("owner/model", &home, &[("HF_TOKEN", "secret")])?;

    // `hf auth login` leaves its token in a file.
    home.write("token", "secret\n")?;
    assert_eq!(hub.run("old", &home, &[("HF_HOME", home.root())])?, text);
    Ok(())
}
