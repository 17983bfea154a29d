//! Stream sockets whose writes never raise SIGPIPE, which would end a host that does not expect it.

use std::{
    io::{self, IoSlice, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    time::{Duration, Instant},
};

/// A connected TCP or Unix socket, with a time limit on each read and write.
pub(crate) struct Socket {
    descriptor: OwnedFd,
    limit: Duration,
}

impl Socket {
    pub fn tcp(host: &str, port: u16, limit: Duration) -> io::Result<Self> {
        let mut outcome = Err(io::Error::other("the host has no address"));
        for address in (host, port).to_socket_addrs()? {
            outcome = TcpStream::connect_timeout(&address, limit);
            if outcome.is_ok() {
                break;
            }
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(limit))?;
        stream.set_write_timeout(Some(limit))?;
        Ok(Self {
            descriptor: stream.into(),
            limit,
        })
    }

    pub fn unix(path: &Path, limit: Duration) -> io::Result<Self> {
        let stream = UnixStream::connect(path)?;
        stream.set_read_timeout(Some(limit))?;
        stream.set_write_timeout(Some(limit))?;
        Ok(Self {
            descriptor: stream.into(),
            limit,
        })
    }
}

/// The count that a system call returns, past any interruption by the host's signals. Each of
/// those restarts the socket's own timer, so a profiler's ticks would otherwise undo the `limit`.
fn transferred(limit: Duration, mut call: impl FnMut() -> isize) -> io::Result<usize> {
    let mut interrupted = None;
    loop {
        if let Ok(count) = usize::try_from(call()) {
            return Ok(count);
        }
        let error = io::Error::last_os_error();
        match error.kind() {
            io::ErrorKind::Interrupted
                if interrupted.get_or_insert_with(Instant::now).elapsed() < limit => {}
            io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock => {
                return Err(io::ErrorKind::TimedOut.into());
            }
            _ => return Err(error),
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let socket = self.descriptor.as_raw_fd();
        // SAFETY: the socket is open, and the buffer has that many bytes.
        transferred(self.limit, || unsafe {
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
        let socket = self.descriptor.as_raw_fd();
        // SAFETY: an `IoSlice` is laid out as an `iovec`, and the call only reads them.
        transferred(self.limit, || unsafe {
            libc::sendmsg(socket, &raw const message, libc::MSG_NOSIGNAL)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
