//! A web server on the loopback address. It serves a folder, logs each request, and misbehaves when it is told to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests came before it.
    pub number: usize,
    pub arrived: Instant,
    /// As it was sent, with no slash in front.
    pub path: String,
    pub query: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub range: Option<Range<usize>>,
    /// The bytes of the file that the reply was to have.
    pub sent: usize,
}

#[derive(Clone)]
pub enum Reply {
    Usual,
    /// A status with no body, and more lines for its head, each ending in CR LF.
    Status(u16, String),
    /// A status with a body.
    Text(u16, String),
    Redirect(String),
    /// The connection is closed halfway through the body, or before the head.
    CutShort,
    Closed,
    /// The connection is reset.
    Reset,
    /// Nothing is sent, or nothing after half of the body, until the client hangs up.
    Silence,
    Stall,
    /// A true reply with only the first half of the range.
    HalfTheRange,
    /// The whole file, with its length or in chunks.
    Whole,
    WholeInChunks,
    /// The whole file in chunks, with neither an ETag nor its last chunk.
    UnmarkedAndCutShort,
    /// The first half of the file, with nothing but the closing of the connection to end it.
    HalfWithNoLength,
    /// A true reply that does not say how long the whole file is.
    OfUnknownLength,
    /// The usual bytes, under another ETag.
    Renewed,
}

type Rule = dyn Fn(&Request) -> Reply + Send + Sync;

pub struct Server {
    address: String,
    shared: Arc<Shared>,
}

struct Shared {
    root: PathBuf,
    rule: Mutex<Arc<Rule>>,
    log: Mutex<Vec<Request>>,
    requests: AtomicUsize,
    connections: AtomicUsize,
    is_stopped: AtomicBool,
}

impl Server {
    pub fn new(root: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let shared = Arc::new(Shared {
            root: root.into(),
            rule: Mutex::new(Arc::new(|_: &Request| Reply::Usual)),
            log: Mutex::default(),
            requests: 0.into(),
            connections: 0.into(),
            is_stopped: false.into(),
        });
        let own = shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !own.is_stopped.load(SeqCst)) {
                own.connections.fetch_add(1, SeqCst);
                let own = own.clone();
                std::thread::spawn(move || while own.answer(&stream).is_some() {});
            }
        });
        Self { address, shared }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    /// From now on, the rule chooses each reply. The log and the count of requests begin again.
    pub fn reply(&self, rule: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.shared.rule.lock().unwrap() = Arc::new(rule);
        self.shared.requests.store(0, SeqCst);
        self.take_log();
    }

    /// The requests since this was last called.
    pub fn take_log(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.log.lock().unwrap())
    }

    /// The bytes of files that were sent since the log was last taken.
    pub fn take_bytes(&self) -> usize {
        self.take_log().iter().map(|request| request.sent).sum()
    }

    pub fn requests(&self) -> usize {
        self.shared.requests.load(SeqCst)
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

/// An item as `pdal_wrench build_vpc` writes it. `edges` are the low x and y, and then the high.
pub fn stac_item(href: &str, points: u64, edges: [f64; 4]) -> Value {
    json!({
        "type": "Feature",
        "stac_version": "1.0.0",
        "bbox": [2.0, 48.0, 2.1, 48.1],
        "properties": { "pc:count": points, "proj:bbox": edges },
        "assets": { "data": { "href": href, "roles": ["data"] } },
    })
}

pub fn stac_list(items: impl IntoIterator<Item = Value>) -> String {
    serde_json::to_string_pretty(&json!({ "type": "FeatureCollection", "features": Vec::from_iter(items) })).unwrap()
}

impl Shared {
    fn read_request(&self, stream: &TcpStream) -> Option<Request> {
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let target = lines.next()?.split(' ').nth(1)?[1..].to_owned();
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: HashMap<_, _> = lines.filter_map(header).collect();
        let range = headers.get("range").map(|range| {
            let (first, last) = range.strip_prefix("bytes=").unwrap().split_once('-').unwrap();
            first.parse().unwrap()..last.parse::<usize>().unwrap() + 1
        });
        let number = self.requests.fetch_add(1, SeqCst);
        Some(Request {
            number,
            arrived: Instant::now(),
            path: path.into(),
            query: query.into(),
            headers,
            range,
            sent: 0,
        })
    }

    /// `None` ends the connection.
    fn answer(&self, mut stream: &TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let mut request = self.read_request(stream)?;
        let rule = self.rule.lock().unwrap().clone();
        let reply = rule(&request);
        let name = percent_encoding::percent_decode_str(&request.path).decode_utf8_lossy().into_owned();
        let (head, body) = match (&reply, std::fs::read(self.root.join(name))) {
            (Reply::Status(status, more), _) => (format!("{status} X\r\nContent-Length: 0\r\n{more}"), Vec::new()),
            (Reply::Text(status, text), _) => {
                (format!("{status} X\r\nContent-Length: {}\r\n", text.len()), text.clone().into())
            }
            (Reply::Redirect(to), _) => (format!("302 Found\r\nContent-Length: 0\r\nLocation: {to}\r\n"), Vec::new()),
            (_, Err(_)) => ("404 Not Found\r\nContent-Length: 0\r\n".into(), Vec::new()),
            (_, Ok(content)) => head_and_body(&content, &mut request, &reply),
        };
        self.log.lock().unwrap().push(request);
        let message = [format!("HTTP/1.1 {head}\r\n").as_bytes(), &body].concat();
        let sent = match reply {
            Reply::Closed | Reply::Reset | Reply::Silence => 0,
            Reply::CutShort | Reply::Stall | Reply::UnmarkedAndCutShort => message.len() - body.len().div_ceil(2),
            _ => message.len(),
        };
        stream.write_all(&message[..sent]).ok()?;
        match reply {
            Reply::Silence | Reply::Stall => drop(stream.read(&mut [0])),
            Reply::Reset => rustix::net::sockopt::set_socket_linger(stream, Some(Default::default())).unwrap(),
            _ => {}
        }
        (sent == message.len() && !matches!(reply, Reply::HalfWithNoLength)).then_some(())
    }
}

fn head_and_body(content: &[u8], request: &mut Request, reply: &Reply) -> (String, Vec<u8>) {
    let length = content.len();
    let renewed = if matches!(reply, Reply::Renewed) { "-new" } else { "" };
    let mut etag = format!("ETag: \"{:x}{renewed}\"\r\n", crc32fast::hash(content));
    request.sent = length;
    match (reply, request.range.clone()) {
        (Reply::WholeInChunks | Reply::UnmarkedAndCutShort, _) => {
            if matches!(reply, Reply::UnmarkedAndCutShort) {
                etag.clear();
            }
            let body = [format!("{length:x}\r\n").as_bytes(), content, b"\r\n0\r\n\r\n"].concat();
            (format!("200 OK\r\nTransfer-Encoding: chunked\r\n{etag}"), body)
        }
        (Reply::HalfWithNoLength, _) => ("200 OK\r\nConnection: close\r\n".into(), content[..length / 2].into()),
        (Reply::Whole, _) | (_, None) => (format!("200 OK\r\nContent-Length: {length}\r\n{etag}"), content.into()),
        (_, Some(range)) if range.start >= length => {
            request.sent = 0;
            (format!("416 X\r\nContent-Length: 0\r\nContent-Range: bytes */{length}\r\n"), Vec::new())
        }
        (_, Some(Range { start, end })) => {
            let wanted = end.min(length) - start;
            request.sent = if matches!(reply, Reply::HalfTheRange) { wanted.div_ceil(2) } else { wanted };
            let end = start + request.sent;
            let length = if matches!(reply, Reply::OfUnknownLength) { "*".into() } else { length.to_string() };
            let lines =
                format!("Content-Length: {}\r\nContent-Range: bytes {start}-{}/{length}", request.sent, end - 1);
            (format!("206 Partial Content\r\n{lines}\r\n{etag}"), content[start..end].into())
        }
    }
}
