//! Server URLs. No message quotes any part of one that could be a password.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::escape::unescape;
use crate::error::{Result, bail, error};

const DEFAULT_PORT: u16 = 6379;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Address {
    Tcp(Arc<str>, u16),
    Unix(Arc<Path>),
}

/// PEM files.
#[derive(Default)]
pub(super) struct TlsFiles {
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

pub(super) struct Url {
    pub address: Address,
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub database: u32,
    pub tls: Option<TlsFiles>,
}

fn invalid(problem: &str) -> crate::Error {
    let advice = "in a user or a password, write / ? # % as %2F %3F %23 %25";
    error!(Invalid, "url {problem} ({advice})")
}

fn decode(part: &str) -> Result<Vec<u8>> {
    unescape(part).ok_or_else(|| invalid("has a % without two hexadecimal digits after it"))
}

fn decode_path(part: &str) -> Result<PathBuf> {
    let path = String::from_utf8(decode(part)?).map(PathBuf::from);
    path.map_err(|_| invalid("has a path that is not UTF-8"))
}

fn database(part: &str) -> Result<u32> {
    part.parse()
        .map_err(|_| invalid("has a database that is not a number"))
}

impl Address {
    /// Reads `host`, `host:port` or `[v6]:port`.
    fn parse(text: &str) -> Result<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, port.parse()),
            _ => (text, Ok(DEFAULT_PORT)),
        };
        let port = port.map_err(|_| invalid("has a port that is not a number below 65536"))?;
        let unbracketed = host.strip_prefix('[').and_then(|v6| v6.strip_suffix(']'));
        let host = unbracketed.unwrap_or(host);
        let is_allowed = |c: char| c.is_alphanumeric() || "-._:%".contains(c);
        if host.is_empty() || !host.chars().all(is_allowed) {
            return Err(invalid(
                "has no host, or one that is not a name or an address",
            ));
        }
        Ok(Self::Tcp(host.into(), port))
    }
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        let (unix, tls) = match scheme.to_ascii_lowercase().as_str() {
            "redis" | "valkey" => (false, false),
            "rediss" | "valkeys" => (false, true),
            "unix" => (true, false),
            _ => bail!(
                Invalid,
                "url must start with redis://, rediss://, valkey://, valkeys:// or unix://"
            ),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (credentials, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let given = |part: &str| (!part.is_empty()).then(|| decode(part)).transpose();
        let (address, number) = match (unix, host, path) {
            (true, "", _) if path.len() > 1 => (Address::Unix(decode_path(path)?.into()), 0),
            (true, ..) => return Err(invalid("must be unix:// and then an absolute path")),
            (false, _, "" | "/") => (Address::parse(host)?, 0),
            (false, ..) => (Address::parse(host)?, database(&path[1..])?),
        };
        let mut url = Self {
            address,
            user: given(user)?,
            password: given(password)?,
            database: number,
            tls: tls.then(TlsFiles::default),
        };
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match (option.split_once('=').unwrap_or_default(), &mut url.tls) {
                (("db", value), _) => url.database = database(value)?,
                (("username", value), _) => url.user = given(value)?,
                (("password", value), _) => url.password = given(value)?,
                (("ssl_ca_certs", value), Some(tls)) => tls.authorities = Some(decode_path(value)?),
                (("ssl_certfile", value), Some(tls)) => tls.certificate = Some(decode_path(value)?),
                (("ssl_keyfile", value), Some(tls)) => tls.key = Some(decode_path(value)?),
                _ => {
                    return Err(invalid(
                        "has an option other than db, username and password, or for TLS ssl_ca_certs, \
                         ssl_certfile and ssl_keyfile",
                    ));
                }
            }
        }
        Ok(url)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{}:{port}", host.escape_debug()),
            Self::Unix(path) => write!(f, "{}", path.to_string_lossy().escape_debug()),
        }
    }
}

/// The server and the database, and nothing secret.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, before_database) = match (&self.address, &self.tls) {
            (Address::Unix(_), _) => ("unix", "?db="),
            (_, Some(_)) => ("rediss", "/"),
            (_, None) => ("redis", "/"),
        };
        write!(f, "{scheme}://{}", self.address)?;
        match self.database {
            0 => Ok(()),
            database => write!(f, "{before_database}{database}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_prints_without_its_secrets() {
        for (text, shown) in [
            ("redis://host", "redis://host:6379"),
            ("valkey://ann:secret@host:7000/3", "redis://host:7000/3"),
            (
                "valkeys://[::1]?password=secret&ssl_ca_certs=ca.pem",
                "rediss://[::1]:6379",
            ),
            ("REDIS://:se@cret@[::1]:1/", "redis://[::1]:1"),
            (
                "unix://:secret@/run/a%20b.sock?db=2",
                "unix:///run/a b.sock?db=2",
            ),
        ] {
            assert_eq!(Url::parse(text).unwrap().to_string(), shown);
        }
        let url = Url::parse("redis://a%3Ab:c%2F@d@host").unwrap();
        assert_eq!(
            (url.user.unwrap(), url.password.unwrap()),
            (b"a:b".into(), b"c/@d".into())
        );
    }

    #[test]
    fn a_bad_url_is_never_quoted() {
        for text in [
            "secret@host",
            "http://:secret@host",
            "redis://:secret",
            "redis://ann:secret/x@host",
            "redis://ann:12/secret@host",
            "redis://ann:12?secret@host",
            "redis://:secret%@host",
            "redis://host?ssl_keyfile=secret",
            "unix://secret",
        ] {
            let error = Url::parse(text).err().expect(text);
            assert!(!error.message().contains("secret"), "{error}");
        }
    }
}
