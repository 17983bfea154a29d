//! Stream sockets whose writes never raise SIGPIPE, which would end a host that does not expect it.

use std::{
    error, fmt,
    io::{self, IoSlice, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixStream},
        },
    },
    path::Path,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

fn checked(status: libc::c_int) -> io::Result<()> {
    match status {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// The longest that a socket blocks before it asks whether to give up.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// Says whether to stop waiting.
pub(crate) type GiveUp = Arc<dyn Fn() -> bool + Send + Sync>;

/// When a socket stops waiting.
#[derive(Clone)]
pub(crate) struct Limits {
    /// For connecting, and for each read and write.
    pub time: Duration,
    pub give_up: Option<GiveUp>,
}

#[derive(Debug)]
struct GivenUp;

impl fmt::Display for GivenUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the wait was given up")
    }
}

impl error::Error for GivenUp {}

/// Whether a socket failed because its [`GiveUp`] said so.
pub(crate) fn was_given_up(cause: &io::Error) -> bool {
    cause.get_ref().is_some_and(|inner| inner.is::<GivenUp>())
}

/// A connected TCP or Unix socket.
pub(crate) struct Socket {
    descriptor: OwnedFd,
    limits: Limits,
    /// It stays set, since TLS passes over the error of a write.
    given_up: bool,
}

impl Socket {
    pub fn tcp(host: &str, port: u16, limits: Limits) -> io::Result<Self> {
        let (host, time) = (host.to_owned(), limits.time);
        Self::connect(limits, move |nap| {
            let mut outcome = Err(io::Error::other("the host has no address"));
            for address in (host, port).to_socket_addrs()? {
                outcome = TcpStream::connect_timeout(&address, time);
                if outcome.is_ok() {
                    break;
                }
            }
            let stream = outcome?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(nap))?;
            stream.set_write_timeout(Some(nap))?;
            Ok(stream.into())
        })
    }

    pub fn unix(path: &Path, limits: Limits) -> io::Result<Self> {
        let (path, time) = (path.to_owned(), limits.time);
        Self::connect(limits, move |nap| {
            let stream = connect_within(&path, time)?;
            stream.set_read_timeout(Some(nap))?;
            stream.set_write_timeout(Some(nap))?;
            Ok(stream.into())
        })
    }

    /// `open` is given the longest that a read or a write may block. Nothing interrupts the lookup
    /// of a name, so it runs on a thread of its own if it may have to be left behind.
    fn connect(
        limits: Limits,
        open: impl FnOnce(Duration) -> io::Result<OwnedFd> + Send + 'static,
    ) -> io::Result<Self> {
        let descriptor = match &limits.give_up {
            None => open(limits.time)?,
            Some(give_up) => {
                let (reply, answer) = mpsc::sync_channel(1);
                let builder = thread::Builder::new().name("dlferry-connect".into());
                super::thread::spawn(builder, move || _ = reply.send(open(TICK)))?;
                loop {
                    match answer.recv_timeout(TICK) {
                        Err(RecvTimeoutError::Timeout) if give_up() => {
                            return Err(io::Error::other(GivenUp));
                        }
                        Err(RecvTimeoutError::Timeout) => {}
                        outcome => break outcome.map_err(io::Error::other)??,
                    }
                }
            }
        };
        Ok(Self {
            descriptor,
            limits,
            given_up: false,
        })
    }

    /// The count that a system call returns, past any interruption by the host's signals. Each of
    /// those restarts the socket's own timer, so the limit is kept here.
    fn transfer(&mut self, mut call: impl FnMut(RawFd) -> isize) -> io::Result<usize> {
        let start = Instant::now();
        loop {
            self.given_up = self.given_up || self.limits.give_up.as_ref().is_some_and(|ask| ask());
            if self.given_up {
                return Err(io::Error::other(GivenUp));
            }
            // Judged before the call, so that a process that was stopped in it tries once more.
            let in_time = start.elapsed() < self.limits.time;
            if let Ok(count) = usize::try_from(call(self.descriptor.as_raw_fd())) {
                return Ok(count);
            }
            let error = io::Error::last_os_error();
            let ticks = self.limits.give_up.is_some();
            match error.kind() {
                io::ErrorKind::Interrupted if in_time => {}
                io::ErrorKind::WouldBlock if ticks && in_time => {}
                io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                _ => return Err(error),
            }
        }
    }
}

/// `UnixStream::connect` would wait without limit while the server's backlog is full.
fn connect_within(path: &Path, limit: Duration) -> io::Result<UnixStream> {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    // This refuses a path that has a NUL, or leaves no room for one.
    SocketAddr::from_pathname(path)?;
    let mut address = libc::sockaddr_un {
        sun_family: libc::AF_UNIX as _,
        sun_path: [0; 108],
    };
    for (to, &from) in address.sun_path.iter_mut().zip(path.as_os_str().as_bytes()) {
        *to = from as _;
    }
    // SAFETY: the descriptor is new, and is checked before it is owned.
    let stream = unsafe {
        let raw = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0);
        checked(raw)?;
        UnixStream::from_raw_fd(raw)
    };
    stream.set_write_timeout(Some(TICK))?;
    let (start, len) = (Instant::now(), size_of_val(&address) as _);
    while start.elapsed() < limit {
        // SAFETY: the address has that length.
        let status = unsafe { libc::connect(stream.as_raw_fd(), (&raw const address).cast(), len) };
        match checked(status) {
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {}
            outcome => return outcome.map(|()| stream),
        }
    }
    Err(TimedOut.into())
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the socket is open, and the buffer has that many bytes.
        self.transfer(|socket| unsafe {
            libc::recv(socket, buffer.as_mut_ptr().cast(), buffer.len(), 0)
        })
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        // SAFETY: zeros are a `msghdr` with no address and no control data.
        let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
        message.msg_iov = parts.as_ptr().cast_mut().cast();
        message.msg_iovlen = parts.len().min(libc::UIO_MAXIOV as usize) as _;
        // SAFETY: an `IoSlice` is laid out as an `iovec`, and the call only reads them.
        self.transfer(|socket| unsafe {
            libc::sendmsg(socket, &raw const message, libc::MSG_NOSIGNAL)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
