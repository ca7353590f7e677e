//! As much of HTTP as a page and its questions need: one GET for each connection.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

/// Other programs on localhost may have left large cookies.
const LONGEST_HEAD: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Request {
    pub method: String,
    pub target: String,
    pub host: String,
}

pub struct Response {
    pub status: &'static str,
    pub media_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn ok(media_type: &'static str, body: String) -> Self {
        Self { status: "200 OK", media_type, body }
    }

    pub fn refusal(status: &'static str, why: impl ToString) -> Self {
        Self { status, media_type: "text/plain", body: why.to_string() }
    }
}

pub fn exchange(
    mut stream: TcpStream,
    answer: impl FnOnce(&Request) -> Response,
) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_nodelay(true)?;
    let Response { status, media_type, body } = match read(&mut stream)? {
        Some(request) => answer(&request),
        None => Response::refusal("400 Bad Request", "this is not an HTTP request"),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {media_type}; charset=utf-8\r\nContent-Length: {}\r\n\
         Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n\
         Cross-Origin-Resource-Policy: same-origin\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all((head + &body).as_bytes())
}

fn read(stream: &mut TcpStream) -> io::Result<Option<Request>> {
    let (mut head, mut filled) = (vec![0; LONGEST_HEAD], 0);
    while let more @ 1.. = stream.read(&mut head[filled..])? {
        filled += more;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&head[..filled]) {
            Ok(httparse::Status::Partial) => continue,
            Ok(httparse::Status::Complete(_)) => {}
            Err(_) => break,
        }
        let host = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("host"));
        return Ok(Some(Request {
            method: request.method.unwrap_or_default().into(),
            target: request.path.unwrap_or_default().into(),
            host: host.map(|host| String::from_utf8_lossy(host.value).into()).unwrap_or_default(),
        }));
    }
    Ok(None)
}
