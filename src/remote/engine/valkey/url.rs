//! Server URLs, as redis-py and valkey-cli read them. No message quotes any part of one that could
//! be a password.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::escape::unescape;
use crate::error::{Result, bail, error};

const DEFAULT_PORT: u16 = 6379;

/// Options that tune redis-py's own pool, retries and decoding, and so mean nothing here.
const IGNORED: &str = "decode_responses encoding encoding_errors health_check_interval \
    legacy_responses lib_name lib_version max_connections protocol retry_on_error retry_on_timeout \
    socket_connect_timeout socket_keepalive socket_read_size timeout";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Address {
    Tcp(Arc<str>, u16),
    Unix(Arc<Path>),
}

/// Certificates and keys are PEM. The default makes every check.
#[derive(Default)]
pub(super) struct TlsOptions {
    pub authority_file: Option<PathBuf>,
    pub authority_folder: Option<PathBuf>,
    pub authority_text: Option<Vec<u8>>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub any_certificate: bool,
    pub any_name: bool,
    pub only_tls_1_3: bool,
}

pub(super) struct Url {
    pub address: Address,
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    /// In `word@host`, redis-py takes the word for a user, and valkey-cli for a password.
    pub user_may_be_password: bool,
    pub database: u32,
    pub client_name: Option<Vec<u8>>,
    pub socket_timeout: Option<Duration>,
    pub tls: Option<TlsOptions>,
    /// As it was given, less whatever may be a password.
    pub public: String,
}

fn invalid(problem: &str) -> crate::Error {
    let advice = "in a user or a password, write / ? # % & as %2F %3F %23 %25 %26";
    error!(Invalid, "url {problem} ({advice})")
}

/// A `%` that starts no escape stands for itself.
fn decode(part: &str) -> Vec<u8> {
    let mut plain = Vec::new();
    let mut rest = part;
    while let Some(at) = rest.find('%') {
        plain.extend(rest[..at].bytes());
        let escaped = rest.get(at..at + 3).and_then(unescape);
        rest = &rest[at + if escaped.is_some() { 3 } else { 1 }..];
        plain.extend(escaped.as_deref().unwrap_or(b"%"));
    }
    plain.extend(rest.bytes());
    plain
}

fn decode_path(part: &str) -> Result<PathBuf> {
    let path = String::from_utf8(decode(part)).map(PathBuf::from);
    path.map_err(|_| invalid("has a path that is not UTF-8"))
}

fn database(part: &str) -> Result<u32> {
    part.parse()
        .map_err(|_| invalid("has a database that is not a number"))
}

fn bad_value(name: &str, expected: &str) -> crate::Error {
    error!(Invalid, "url has an option {name} that is not {expected}")
}

fn flag(name: &str, value: &str) -> Result<bool> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" | "y" | "yes" | "on" => Ok(true),
        "0" | "f" | "false" | "n" | "no" | "off" => Ok(false),
        _ => Err(bad_value(name, "true or false")),
    }
}

impl Address {
    /// Reads `host:port` or `[v6]:port`, where either part may be left out.
    fn parse(text: &str) -> Result<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, "")) => (host, Ok(DEFAULT_PORT)),
            Some((host, port)) if !port.ends_with(']') => (host, port.parse()),
            _ => (text, Ok(DEFAULT_PORT)),
        };
        let port = port.map_err(|_| invalid("has a port that is not a number below 65536"))?;
        let host = match host.strip_prefix('[').and_then(|v6| v6.strip_suffix(']')) {
            Some(v6) => v6.replacen("%25", "%", 1),
            None if host.is_empty() => "localhost".into(),
            None => host.into(),
        };
        let is_allowed = |c: char| c.is_alphanumeric() || "-._:%".contains(c);
        if host.is_empty() || !host.chars().all(is_allowed) {
            return Err(invalid("has a host that is not a name or an address"));
        }
        Ok(Self::Tcp(host.into(), port))
    }
}

impl TlsOptions {
    /// Says whether there is such an option.
    fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match name {
            "ssl_ca_certs" => self.authority_file = Some(decode_path(value)?),
            "ssl_ca_path" => self.authority_folder = Some(decode_path(value)?),
            "ssl_ca_data" => self.authority_text = Some(decode(&value.replace('+', " "))),
            "ssl_certfile" => self.certificate = Some(decode_path(value)?),
            "ssl_keyfile" => self.key = Some(decode_path(value)?),
            "ssl_check_hostname" => self.any_name = !flag(name, value)?,
            // Celery's URLs have the names of Python's constants.
            "ssl_cert_reqs" => match value.to_ascii_lowercase().trim_start_matches("cert_") {
                "required" | "optional" => self.any_certificate = false,
                "none" => self.any_certificate = true,
                _ => return Err(bad_value(name, "required, optional or none")),
            },
            // These are the numbers of Python's `ssl.TLSVersion`.
            "ssl_min_version" => match value.parse() {
                Ok(-2 | 768..=771) => self.only_tls_1_3 = false,
                Ok(-1 | 772) => self.only_tls_1_3 = true,
                _ => return Err(bad_value(name, "771 for TLS 1.2, or 772 for TLS 1.3")),
            },
            "ssl_validate_ocsp" | "ssl_validate_ocsp_stapled" if !flag(name, value)? => {}
            "ssl_password" => bail!(
                Invalid,
                "url has the option {name}, which dlferry cannot honour: give a decrypted key"
            ),
            "ssl_ciphers"
            | "ssl_exclude_verify_flags"
            | "ssl_include_verify_flags"
            | "ssl_ocsp_context"
            | "ssl_ocsp_expected_cert"
            | "ssl_validate_ocsp"
            | "ssl_validate_ocsp_stapled" => bail!(
                Invalid,
                "url has the option {name}, which dlferry cannot honour"
            ),
            _ => return Ok(false),
        }
        Ok(true)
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
        // Only a socket's path can have an @, so elsewhere a password can have a /.
        let end = rest.find('/').filter(|_| unix).unwrap_or(rest.len());
        let (credentials, rest) = match rest[..end].rfind('@') {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => ("", rest),
        };
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let given = |part: &str| (!part.is_empty()).then(|| decode(part));
        let (address, number) = match (unix, host, path.trim_matches('/')) {
            (true, "", _) if path.len() > 1 => (Address::Unix(decode_path(path)?.into()), 0),
            (true, ..) => return Err(invalid("must be unix:// and then an absolute path")),
            (false, _, "") => (Address::parse(host)?, 0),
            (false, _, number) => (Address::parse(host)?, database(number)?),
        };
        let mut url = Self {
            address,
            user: given(user),
            password: given(password),
            user_may_be_password: !credentials.contains(':'),
            database: number,
            client_name: None,
            socket_timeout: None,
            tls: tls.then(TlsOptions::default),
            public: match credentials.contains(':') && !user.is_empty() {
                true => format!("{scheme}://{user}:@{rest}"),
                false => format!("{scheme}://{rest}"),
            },
        };
        // An unknown option may be the rest of a password that has a ? or an &.
        let mut may_be_secret = query.contains('@');
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let Some((name, value)) = option.split_once('=') else {
                return Err(invalid("has an option that is not name=value"));
            };
            if !url.set(name, value)? {
                return Err(match may_be_secret {
                    true => invalid("has an unknown option"),
                    false => error!(Invalid, "url has an unknown option, {name:?}"),
                });
            }
            may_be_secret |= name == "password";
            if name != "password" {
                url.public
                    .extend([if url.public.contains('?') { "&" } else { "?" }, option]);
            }
        }
        Ok(url)
    }

    /// Says whether there is such an option.
    fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let given = (!value.is_empty()).then(|| decode(value));
        match (name, &mut self.tls) {
            ("db", _) => self.database = database(value)?,
            ("username", _) => (self.user, self.user_may_be_password) = (given, false),
            ("password", _) => (self.password, self.user_may_be_password) = (given, false),
            ("client_name", _) => self.client_name = given,
            ("socket_timeout", _) => {
                let seconds = value.parse().ok().filter(|&seconds| seconds >= 0.1);
                let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                let refusal = || bad_value(name, "a number of seconds, at least 0.1");
                self.socket_timeout = Some(limit.ok_or_else(refusal)?);
            }
            _ if IGNORED.split(' ').any(|ignored| ignored == name) => {}
            (_, Some(tls)) => return tls.set(name, value),
            (_, None) if TlsOptions::default().set(name, value)? => bail!(
                Invalid,
                "url has the option {name}, so it must start with rediss:// or valkeys://"
            ),
            (_, None) => return Ok(false),
        }
        Ok(true)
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
            ("unix:///run/a@b", "unix:///run/a@b"),
            ("redis://", "redis://localhost:6379"),
            ("redis://:secret@:7000/2/", "redis://localhost:7000/2"),
            ("redis://secret@host:/1?db=4", "redis://host:6379/4"),
            ("redis://ann:secret/x@host", "redis://host:6379"),
            ("redis://ann:12/secret@host/1", "redis://host:6379/1"),
            ("redis://:secret%@host", "redis://host:6379"),
            ("redis://[fe80::1%25eth0]", "redis://[fe80::1%eth0]:6379"),
            (
                "redis://host?health_check_interval=30&protocol=3&socket_read_size=1",
                "redis://host:6379",
            ),
        ] {
            assert_eq!(Url::parse(text).unwrap().to_string(), shown);
        }
        let url = Url::parse("redis://a%3Ab:c%2F@d/+%é%%41%4@host").unwrap();
        assert_eq!(
            (url.user.unwrap(), url.password.unwrap()),
            (b"a:b".into(), "c/@d/+%é%A%4".into())
        );
    }

    #[test]
    fn a_bad_url_is_never_quoted() {
        for text in [
            "secret@host",
            "http://:secret@host",
            "redis://:secret",
            "redis://ann:secret/x",
            "redis://ann:12/secret",
            "redis://ann:12?secret@host",
            "redis://ann:12?secret=x@host",
            "redis://host?password=x&secret=x",
            "redis://host?pasword=secret",
            "rediss://host?ssl_password=secret",
            "rediss://host?ssl_cert_reqs=secret",
            "redis://host?ssl_keyfile=secret",
            "unix://secret",
        ] {
            let error = Url::parse(text).err().expect(text);
            assert!(!error.message().contains("secret"), "{error}");
        }
    }

    #[test]
    fn an_option_that_cannot_be_honoured_is_refused_by_name() {
        for option in [
            "colour=red",
            "socket_timeout=soon",
            "ssl_cert_reqs=",
            "ssl_check_hostname=flase",
            "ssl_ciphers=HIGH",
            "ssl_include_verify_flags=VERIFY_CRL_CHECK_LEAF",
            "ssl_min_version=773",
            "ssl_password=x",
            "ssl_validate_ocsp=true",
        ] {
            let error = Url::parse(&format!("rediss://host?{option}")).err();
            let (error, name) = (error.expect(option), option.split_once('=').unwrap().0);
            assert!(error.message().contains(name), "{error}");
        }
        let error = Url::parse("redis://host?ssl_cert_reqs=required").err();
        assert!(error.unwrap().message().contains("rediss://"));
    }
}
