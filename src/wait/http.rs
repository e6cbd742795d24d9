//! Sends a GET, and judges the answer as the kubelet's prober does. This blocks, so it runs in a child.

use std::io::{BufRead, BufReader, Read};

use bstr::ByteSlice;

use super::{endpoint, tls};
use crate::os::descriptors;
use crate::os::errors::SystemError;
use crate::os::sockets::Connection;
use crate::os::text::{number, split_while};
use crate::plan::{Scheme, Url};

/// The kubelet's limits. The last of these requests must not be redirected again.
const MOST_REQUESTS: usize = 10;
const LONGEST_BODY: u64 = 10 * 1024;
/// How much we read while we look for the end of the final answer's headers.
const LONGEST_HEAD: u64 = 64 * 1024;
const MOST_HEADERS: usize = 1024;

pub fn get(url: &Url) -> Result<(), String> {
    let mut url = url.clone();
    for _ in 0..MOST_REQUESTS {
        let mut tls_buffers = Vec::new();
        let mut answer = BufReader::new(send_request(&url, &mut tls_buffers)?);
        let head = Head::read(&mut answer)?;
        let next = match (head.status, &head.location) {
            (301..=303 | 307 | 308, Some(location)) => {
                url.redirected_to(location).or(Err("the server redirected to a URL that is not valid"))?
            }
            _ => None,
        };
        // A server that writes its body in parts would log a broken pipe if we hung up now.
        let body = head.read_body(&mut answer);
        match (next, head.status) {
            (Some(next), _) => url = next,
            (None, 200..400) => {
                return body.map_err(|error| format!("the server answered with status {}, but {error}", head.status));
            }
            (None, status) => return Err(format!("the server answered with status {status}")),
        }
    }
    Err(format!("stopped after {MOST_REQUESTS} redirects"))
}

/// Returns what the answer is read from.
fn send_request<'a>(url: &Url, tls_buffers: &'a mut Vec<u8>) -> Result<Box<dyn Read + 'a>, String> {
    let Connection(socket) = endpoint::connect(&url.server)?;
    socket.set_nonblocking(false).map_err(|error| error.text())?;
    if url.scheme == Scheme::Https {
        return Ok(Box::new(tls::send(socket, &url.server, url.request().as_bytes(), tls_buffers)?));
    }
    descriptors::write_all(&socket, url.request().as_bytes()).map_err(|error| error.text())?;
    Ok(Box::new(socket))
}

struct Head {
    status: u16,
    location: Option<Vec<u8>>,
    length: Option<u64>,
    is_chunked: bool,
}

impl Head {
    /// An interim answer, such as 103, is passed over.
    fn read(answer: &mut BufReader<impl Read>) -> Result<Self, String> {
        let (mut answer, mut text) = (answer.take(LONGEST_HEAD), Vec::new());
        loop {
            let part =
                answer.fill_buf().map_err(|error| error.get_ref().map_or_else(|| error.text(), ToString::to_string))?;
            let line = &part[..part.find_byte(b'\n').map_or(part.len(), |end| end + 1)];
            let length = line.len();
            text.extend_from_slice(line);
            answer.consume(length);
            match length {
                0 if answer.limit() == 0 => {
                    return Err("the server's answer has no final status in its first 64 KiB".to_owned());
                }
                // A script that stands in for a server may hang up without the empty line.
                0 if text.ends_with(b"\n") => text.push(b'\n'),
                _ => {}
            }
            match Self::parse(&text)? {
                Some(Self { status: 100 | 102..200, .. }) => text.clear(),
                Some(head) => return Ok(head),
                None if length == 0 => return Err("the server closed the connection without an HTTP answer".to_owned()),
                None => {}
            }
        }
    }

    /// `None` if more must be read.
    fn parse(text: &[u8]) -> Result<Option<Self>, String> {
        let mut headers = vec![httparse::EMPTY_HEADER; MOST_HEADERS];
        let (mut response, mut parser) = (httparse::Response::new(&mut headers), httparse::ParserConfig::default());
        parser.allow_multiple_spaces_in_response_status_delimiters(true).ignore_invalid_headers_in_responses(true);
        // Nothing that a server sent is quoted, since it may echo a secret from the URL.
        let not_http = |_| "the answer is not HTTP".to_owned();
        if parser.parse_response(&mut response, text).map_err(not_http)?.is_partial() {
            return Ok(None);
        }
        let header =
            |name: &str| Some(response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?.value);
        Ok(response.code.map(|status| Self {
            status,
            location: header("location").filter(|location| !location.is_empty()).map(<[u8]>::to_vec),
            length: header("content-length").and_then(|length| number(length, 10)),
            is_chunked: header("transfer-encoding").is_some_and(|coding| coding.eq_ignore_ascii_case(b"chunked")),
        }))
    }

    fn read_body(&self, answer: &mut BufReader<impl Read>) -> Result<(), &'static str> {
        const CUT_SHORT: &str = "its body was cut short";
        let skip = |answer: &mut BufReader<_>, most| {
            answer.take(most).read_to_end(&mut Vec::new()).map(|length| length as u64).or(Err(CUT_SHORT))
        };
        let skip_exactly =
            |answer: &mut BufReader<_>, length| if skip(answer, length)? == length { Ok(()) } else { Err(CUT_SHORT) };
        let next_line = |answer: &mut BufReader<_>| {
            answer.take(LONGEST_HEAD).split(b'\n').next().and_then(Result::ok).ok_or(CUT_SHORT)
        };
        match (self.status, self.is_chunked, self.length) {
            (101 | 204 | 304, ..) => Ok(()),
            (_, false, Some(length)) => skip_exactly(answer, length.min(LONGEST_BODY)),
            (_, false, None) => skip(answer, LONGEST_BODY).map(drop),
            (_, true, _) => {
                let mut left = LONGEST_BODY;
                loop {
                    let size =
                        number(split_while(&next_line(answer)?, u8::is_ascii_hexdigit).0, 16).ok_or(CUT_SHORT)?;
                    skip_exactly(answer, size.min(left))?;
                    if size >= left {
                        return Ok(());
                    }
                    next_line(answer)?;
                    if size == 0 {
                        return Ok(());
                    }
                    left -= size;
                }
            }
        }
    }
}
