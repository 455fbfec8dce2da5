//! Downloads from the Hugging Face hub.
//!
//! The hub's own crate would be the first choice. But its blocking client has no timeouts and trusts only the
//! certificates that it bundles, and its newer one brings an async runtime and a storage protocol.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use dimprec_examples::Outcome;
use indicatif::{ProgressBar, ProgressStyle};
use ureq::Agent;
use ureq::http::StatusCode;
use ureq::tls::{RootCerts, TlsConfig};

const CHUNK_BYTES: usize = 1 << 16;

pub struct Hub {
    endpoint: String,
    home: PathBuf,
    /// Where the hub's own clients keep their files. It is only read.
    shared_cache: PathBuf,
    token: Option<String>,
    is_offline: bool,
    /// How long a server may stay silent.
    patience: Duration,
}

impl Hub {
    pub fn from_environment() -> Outcome<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let cache =
            || variable("XDG_CACHE_HOME").map(PathBuf::from).or(dirs::home_dir().map(|home| home.join(".cache")));
        let home = variable("HF_HOME").map(PathBuf::from).or_else(|| Some(cache()?.join("huggingface")));
        let home = home.ok_or("there is no folder to download into; set HF_HOME, or pass `--model FOLDER`")?;
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok());
        Ok(Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned()),
            shared_cache: variable("HF_HUB_CACHE").map_or(home.join("hub"), PathBuf::from),
            home,
            token: token.map(|token| token.trim().to_owned()),
            is_offline: variable("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase())),
            patience: Duration::from_secs(30),
        })
    }

    /// The file `name` of `model`, which is downloaded unless it is here already.
    pub fn file(&self, model: &str, name: &str) -> Outcome<PathBuf> {
        let is_name = |part: &str| {
            !part.starts_with('.')
                && !part.is_empty()
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !model.split('/').all(is_name) || !is_name(name) {
            return Err("that is not a name on the hub".into());
        }
        let folder = format!("models--{}", model.replace('/', "--"));
        let (shared, path) = (self.shared_cache.join(&folder), self.home.join("dimprec").join(folder).join(name));
        let snapshot =
            fs::read_to_string(shared.join("refs/main")).map(|commit| shared.join("snapshots").join(commit.trim()));
        if let Some(found) =
            snapshot.iter().map(|snapshot| snapshot.join(name)).chain([path.clone()]).find(|path| path.is_file())
        {
            return Ok(found);
        } else if self.is_offline {
            return Err("it is not in the cache, and HF_HUB_OFFLINE is set".into());
        }
        self.download(&format!("{}/{model}/resolve/main/{name}", self.endpoint.trim_end_matches('/')), &path)?;
        Ok(path)
    }

    /// The file takes its place only once it is whole. Until then its start is kept, with the version that it is of.
    fn download(&self, url: &str, path: &Path) -> Outcome {
        let [part_path, version_path] = [".part", ".etag"].map(|end| PathBuf::from(format!("{}{end}", path.display())));
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut part = File::options().create(true).write(true).truncate(false).open(&part_path)?;
        part.try_lock().map_err(|_| "another program is downloading it")?;

        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let patience = Some(self.patience);
        let agent = Agent::config_builder().tls_config(tls).timeout_connect(patience).timeout_recv_response(patience);
        let mut request = agent.build().new_agent().get(url).header("Accept-Encoding", "identity");
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        // The last byte is asked for again, so that the range is never empty.
        let kept = part.metadata()?.len().saturating_sub(1);
        if let (1.., Ok(version)) = (kept, fs::read_to_string(&version_path)) {
            request = request.header("Range", format!("bytes={kept}-")).header("If-Range", version);
        }
        let response = request.call()?;
        let kept = if response.status() == StatusCode::PARTIAL_CONTENT { kept } else { 0 };
        part.set_len(kept)?;
        part.seek(SeekFrom::Start(kept))?;
        if let Some(version) = response.headers().get("ETag") {
            fs::write(&version_path, version)?;
        }

        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
        let total = kept + response.body().content_length().unwrap_or(0);
        let progress = ProgressBar::new(total).with_style(style).with_message(url.to_owned()).with_position(kept);
        self.copy(response.into_body().into_reader(), &mut progress.wrap_write(&mut part))?;
        progress.finish_and_clear();
        drop(part);
        fs::rename(part_path, path)?;
        // There is none if the server gave no version.
        let _ = fs::remove_file(version_path);
        Ok(())
    }

    /// A read cannot be interrupted, so another thread does it, and is left behind if it stalls.
    fn copy(&self, mut from: impl Read + Send + 'static, to: &mut impl Write) -> Outcome {
        let (sender, chunks) = sync_channel(4);
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            while sender.send(from.read(&mut buffer).map(|len| buffer[..len].to_vec())).is_ok() {}
        });
        loop {
            let stalled =
                |_| format!("the download has stalled for {:?}; it goes on from here next time", self.patience);
            match &chunks.recv_timeout(self.patience).map_err(stalled)??[..] {
                [] => return Ok(()),
                chunk => to.write_all(chunk)?,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_stalled_download_fails_and_is_taken_up_again() -> Outcome {
        let (listener, home) = (TcpListener::bind("127.0.0.1:0")?, tempfile::tempdir()?);
        let mut hub = Hub {
            endpoint: format!("http://{}", listener.local_addr()?),
            home: home.path().to_owned(),
            shared_cache: home.path().join("hub"),
            token: Some("secret".to_owned()),
            is_offline: true,
            patience: Duration::from_millis(500),
        };
        let server = std::thread::spawn(move || {
            let answers =
                ["200 OK\r\nContent-Length: 10\r\n\r\n01234", "206 Partial Content\r\nContent-Length: 6\r\n\r\n456789"];
            answers.map(|answer| {
                let mut stream = listener.accept().unwrap().0;
                let lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                let request = Vec::from_iter(lines).join("\n").to_lowercase();
                write!(stream, "HTTP/1.1 {}", answer.replacen("\r\n", "\r\nETag: \"v1\"\r\n", 1)).unwrap();
                (request, stream)
            })
        });
        assert!(hub.file("a/b", "c").unwrap_err().to_string().contains("HF_HUB_OFFLINE"));
        hub.is_offline = false;
        assert!(hub.file("a/b", "c").unwrap_err().to_string().contains("stalled"));
        assert_eq!(fs::read(hub.file("a/b", "c")?)?, b"0123456789");
        let [(first, _), (second, _)] = server.join().unwrap();
        assert!(first.starts_with("get /a/b/resolve/main/c ") && first.contains("bearer secret"));
        assert!(second.contains("range: bytes=4-") && second.contains("if-range: \"v1\""));
        hub.is_offline = true;
        assert!(hub.file("a/b", "c").is_ok() && hub.file("../b", "c").is_err());
        Ok(())
    }
}
