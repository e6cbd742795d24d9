//! TLS 1.3 for an https check. Like the kubelet's prober, it verifies no certificate. This blocks, so it runs in a child.

use std::io::{self, Read};
use std::net::TcpStream;

use embedded_io_adapters::std::FromStd;
use embedded_tls::alert::AlertDescription;
use embedded_tls::blocking::{Aes128GcmSha256, CryptoProvider, TlsConfig, TlsConnection, TlsContext, TlsError};
use rand_core::{CryptoRngCore, OsRng};

use crate::plan::Server;

/// The largest record that the protocol allows.
const RECORD_SIZE: usize = 16_640;

/// It has no verifier, and no certificate of its own.
struct Anonymous;

impl CryptoProvider for Anonymous {
    type CipherSuite = Aes128GcmSha256;
    type Signature = [u8; 0];

    fn rng(&mut self) -> impl CryptoRngCore {
        OsRng
    }
}

pub struct Answer<'a>(TlsConnection<'a, FromStd<TcpStream>, Aes128GcmSha256>);

/// Makes the handshake, and sends the request.
pub fn send<'a>(
    socket: TcpStream,
    server: &Server,
    mut request: &[u8],
    buffers: &'a mut Vec<u8>,
) -> Result<Answer<'a>, String> {
    buffers.resize(2 * RECORD_SIZE, 0);
    let (incoming, outgoing) = buffers.split_at_mut(RECORD_SIZE);
    let mut config = TlsConfig::new().enable_rsa_signatures();
    if let Server::Named(name, _) = server {
        config = config.with_server_name(name.trim_end_matches('.'));
    }
    let mut connection = TlsConnection::new(FromStd::new(socket), incoming, outgoing);
    connection
        .open(TlsContext::new(&config, Anonymous))
        .map_err(|error| format!("the TLS handshake failed: {}", explain(error)))?;
    while !request.is_empty() {
        request = &request[connection.write(request).map_err(explain)?..];
    }
    connection.flush().map_err(explain)?;
    Ok(Answer(connection))
}

impl Read for Answer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            // Many servers close without a word. The answer's own framing shows whether it is whole.
            Err(TlsError::ConnectionClosed | TlsError::IoError | TlsError::MissingHandshake) => Ok(0),
            answer => answer.map_err(|error| io::Error::other(explain(error))),
        }
    }
}

fn explain(error: TlsError) -> &'static str {
    match error {
        TlsError::HandshakeAborted(_, AlertDescription::ProtocolVersion) => {
            "the server has no TLS 1.3, which flockinit needs"
        }
        TlsError::HandshakeAborted(..) => {
            "the server refused our offer, which is TLS 1.3 with AES-128-GCM and P-256, for a key of RSA, Ed25519, P-256 or P-384"
        }
        TlsError::ConnectionClosed | TlsError::IoError | TlsError::Io(_) => "the server closed the connection",
        TlsError::InvalidCertificate | TlsError::InvalidCertificateEntry | TlsError::InvalidCertificateRequest => {
            "the server's certificates, or the authorities that it accepts, take more than 16 KiB or are damaged"
        }
        // The library says no more than this of an alert that follows the handshake.
        TlsError::InternalError => "the server sent a TLS alert, as it does if it requires a client certificate",
        _ => "the answer is not valid TLS 1.3; if the server speaks plain HTTP, write http://",
    }
}
