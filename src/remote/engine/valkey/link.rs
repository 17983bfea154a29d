//! The way to the one server that has a location: a pool of connections, redirections, and retries.
//!
//! A cluster needs no table of slots here, since all of a location's keys share one. `MOVED` names
//! the server, and when that stops answering the other nodes are asked in turn. `ASK` is never
//! followed: a location whose keys are split between two nodes waits for the migration to end.

use std::{
    io,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use super::{
    channel::{Channel, Doubt, Watch},
    resp::{Connection, Fault, Reply},
    tls::{self, Tls},
    url::{Address, Url},
};
use crate::{
    error::{Error, ErrorKind, Result, bail, error},
    heap::Grow,
    sync::lock,
    wait::{Deadline, LEAST_GRACE, TICK},
};

const MOST_IDLE_CONNECTIONS: usize = 16;
/// Failures further apart than this are separate outages.
const OUTAGE_GAP: Duration = Duration::from_secs(2);
/// A server ends a blocking command on its next tick, which by default is up to 100 ms late.
const SHORTEST_SOCKET_LIMIT: Duration = Duration::from_millis(250);
/// A distant server may be silent for longer, by twice the time that connecting took, up to this.
const MOST_GRACE: Duration = Duration::from_secs(3);

pub(super) struct Link {
    pub url: Url,
    pub shown: String,
    tls: Option<Tls>,
    pub network: Duration,
    route: Mutex<Route>,
}

struct Route {
    current: Address,
    /// Every node that has been heard of, the URL's first.
    nodes: Vec<Address>,
    /// Which of them to ask after the next failure.
    turn: usize,
    /// Connections to `current`.
    idle: Vec<Channel>,
    grace: Duration,
    /// Whether a server has ever answered. Until then, an absent one is not waited for.
    reached: bool,
    /// When the present run of failures began, and when it was last seen to go on.
    outage: Option<(Instant, Instant)>,
}

impl Link {
    pub fn new(url: &str, network: Duration) -> Result<Self> {
        let url = Url::parse(url)?;
        let tls = match (&url.tls, &url.address) {
            (Some(options), Address::Tcp(host, _)) => Some(Tls::new(options, host)?),
            _ => None,
        };
        Ok(Self {
            shown: url.to_string(),
            tls,
            network: network.min(url.socket_timeout.unwrap_or(network)),
            route: Mutex::new(Route {
                current: url.address.clone(),
                nodes: vec![url.address.clone()],
                turn: 0,
                idle: Vec::new(),
                grace: LEAST_GRACE,
                reached: false,
                outage: None,
            }),
            url,
        })
    }

    /// How long the server may be silent after a call's time is up.
    pub fn grace(&self) -> Duration {
        lock(&self.route).grace
    }

    /// Runs an exchange, again and again while its failures may pass, so it must be safe to repeat.
    pub fn run<T>(
        &self,
        deadline: &Deadline,
        mut exchange: impl FnMut(&mut Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        let (mut first_failure, mut attempts) = (None, 0u32);
        loop {
            let (address, idle, grace) = {
                let mut route = lock(&self.route);
                (route.current.clone(), route.idle.pop(), route.grace)
            };
            let network = self.network.max(SHORTEST_SOCKET_LIMIT);
            let watch = Watch {
                deadline,
                grace,
                network,
            };
            let reused = idle.is_some();
            let doubt = reused.then(|| Doubt {
                // Later than a blocking command ends, and soon enough to be settled in any call.
                after: (grace + SHORTEST_SOCKET_LIMIT).min(network) / 2,
                address: &address,
                tls: self.tls.as_ref(),
            });
            let channel = idle.map_or_else(|| self.connect(&address, &watch), Ok);
            let fault = match channel.and_then(|mut channel| {
                let outcome = channel.exchange(&watch, doubt, &mut exchange);
                self.put_back(channel, &address, outcome.is_ok());
                outcome
            }) {
                Ok(value) => return Ok(value),
                Err(fault) => fault,
            };
            let silence = match fault {
                Fault::Silent(silence) => silence,
                _ => Duration::ZERO,
            };
            let cause = self.diagnose(fault, &address, reused)?;
            let first_failure = *first_failure.get_or_insert_with(|| Instant::now() - silence);
            attempts += 1;
            // The first retries only replace a stale connection or follow a redirection.
            if attempts > 2 || !silence.is_zero() {
                self.check_outage(deadline, first_failure, &cause)?;
                deadline.ask(true)?;
                thread::sleep(TICK.min(Duration::from_micros(500 << attempts.min(10))));
            }
        }
    }

    /// Fails if the server has been out of reach for too long, or if the call's time is up.
    fn check_outage(&self, deadline: &Deadline, first_failure: Instant, cause: &str) -> Result<()> {
        let (now, Self { shown, network, .. }) = (Instant::now(), self);
        let mut route = lock(&self.route);
        let ongoing = (route.outage).filter(|&(_, seen)| first_failure < seen + OUTAGE_GAP);
        let outage_start = ongoing.map_or(first_failure, |(start, _)| start);
        route.outage = Some((outage_start, now));
        // A long wait that is made of short ones must end as a long one would.
        if now - deadline.timeout.map_or(first_failure, |_| outage_start) >= *network {
            bail!(
                Unavailable,
                "{shown} has been unavailable for {network:?}: {cause}"
            );
        }
        if deadline.ends_retries(now - first_failure) {
            bail!(Timeout, "{shown} is unavailable for now: {cause}");
        }
        Ok(())
    }

    fn put_back(&self, channel: Channel, address: &Address, succeeded: bool) {
        let mut route = lock(&self.route);
        if succeeded {
            route.outage = None;
        }
        if channel.is_idle {
            route.reached = true;
            if route.current == *address && route.idle.len() < MOST_IDLE_CONNECTIONS {
                route.idle.push(channel);
            }
        }
    }

    /// The error, if the fault is final. Otherwise it prepares the next attempt, and gives the cause.
    fn diagnose(&self, fault: Fault, address: &Address, reused: bool) -> Result<String> {
        let Self { shown, network, .. } = self;
        let text = match fault {
            Fault::Final(error) => return Err(error),
            Fault::Garbled => bail!(
                Unavailable,
                "{shown} does not answer as Valkey or Redis does"
            ),
            Fault::Silent(silence) => {
                self.reroute(address, Route::next_node);
                if silence >= *network {
                    bail!(Unavailable, "{shown} did not answer within {network:?}");
                }
                return Ok(format!("it has been silent for {silence:.1?}"));
            }
            Fault::Broken(cause) => return self.diagnose_break(&cause, address, reused),
            Fault::Refused(text) => text,
        };
        let (code, detail) = text.split_once(' ').unwrap_or((&text, ""));
        let (kind, what) = match code {
            "MOVED" => {
                let target = redirection(detail, address)
                    .ok_or_else(|| error!(Unavailable, "{shown} redirects to nowhere: {text}"))?;
                self.reroute(address, |_| target);
                return Ok(text);
            }
            "ASK" | "TRYAGAIN" => return Ok("the location's slot is migrating".into()),
            "LOADING" | "BUSY" | "UNBLOCKED" | "NOREPLICAS" | "MISCONF" => return Ok(text),
            // Its name may lead to another server by now, and another node may know better.
            "READONLY" | "MASTERDOWN" | "CLUSTERDOWN" => {
                self.reroute(address, Route::next_node);
                return Ok(text);
            }
            "OOM" => (ErrorKind::Full, "is full"),
            "NOAUTH" => (ErrorKind::Denied, "needs a password"),
            "NOPERM" | "DENIED" => (ErrorKind::Denied, "denies access"),
            _ if text.contains("ACL failure") || text.contains("The user executing") => {
                (ErrorKind::Denied, "denies access")
            }
            "WRONGTYPE" => (ErrorKind::Format, "holds a damaged key"),
            _ if text.contains("compiling script") => {
                (ErrorKind::Unsupported, "is older than Redis 7.0")
            }
            _ if text.contains("max number of clients") => (ErrorKind::Unavailable, "is busy"),
            _ => (ErrorKind::Io, "refuses a command"),
        };
        Err(Error::new(kind, format!("{shown} {what}: {text}")))
    }

    fn diagnose_break(&self, cause: &io::Error, address: &Address, reused: bool) -> Result<String> {
        let shown = &self.shown;
        if let Some(distrust) = tls::distrust(cause) {
            bail!(Denied, "TLS with {shown} failed: {distrust}");
        }
        match reused {
            true => lock(&self.route).idle.clear(),
            false => self.reroute(address, Route::next_node),
        }
        if !lock(&self.route).reached {
            bail!(Unavailable, "cannot connect to {shown}: {cause}");
        }
        Ok(format!("{address}: {cause}"))
    }

    /// Leaves a server, unless another thread has already.
    fn reroute(&self, from: &Address, choose: impl FnOnce(&mut Route) -> Address) {
        let mut route = lock(&self.route);
        if route.current == *from {
            route.current = choose(&mut route);
            route.idle.clear();
        }
    }

    fn connect(&self, address: &Address, watch: &Watch) -> Result<Channel, Fault> {
        let start = Instant::now();
        let mut channel = Channel::open(address, self.tls.as_ref(), watch)?;
        channel.exchange(watch, None, |connection| {
            self.log_in(connection)?;
            if self.url.database != 0 {
                connection.ask(&[b"SELECT", self.url.database.to_string().as_bytes()])?;
            }
            if let Some(name) = &self.url.client_name {
                connection.ask(&[b"CLIENT", b"SETNAME", name])?;
            }
            self.learn_nodes(connection, address)
        })?;
        lock(&self.route).grace = MOST_GRACE.min(LEAST_GRACE + 2 * start.elapsed());
        Ok(channel)
    }

    fn log_in(&self, connection: &mut Connection) -> Result<(), Fault> {
        let Url { user, password, .. } = &self.url;
        if user.is_none() && password.is_none() {
            return Ok(());
        }
        let user = user.as_deref().unwrap_or(b"default");
        let mut is_accepted = |command: &[&[u8]]| match connection.ask(command) {
            // Any other refusal may quote the arguments.
            Err(Fault::Refused(text)) if !text.starts_with("ERR max number of clients") => {
                Ok(false)
            }
            outcome => outcome.map(|_| true),
        };
        // The password comes first, since a server logs the name of a user whom it refuses. A server
        // that needs no password refuses this form, so a user never becomes the default one.
        if self.url.user_may_be_password && is_accepted(&[b"AUTH", user])?
            || is_accepted(&[b"AUTH", user, password.as_deref().unwrap_or_default()])?
        {
            return Ok(());
        }
        let shown = &self.shown;
        Err(error!(Denied, "{shown} does not accept this user and password").into())
    }

    /// Notes a cluster's nodes. A single server refuses the question, and so may an access list.
    fn learn_nodes(&self, connection: &mut Connection, asked: &Address) -> Result<(), Fault> {
        let ranges = match connection.ask(&[b"CLUSTER", b"SLOTS"]) {
            Err(Fault::Refused(text))
                if !text.starts_with("ERR max number") && !text.starts_with("DENIED") =>
            {
                return Ok(());
            }
            outcome => outcome?,
        };
        let mut nodes = vec![self.url.address.clone()];
        for range in ranges.list()? {
            for node in range.list()?.iter().skip(2) {
                if let [host, Reply::Integer(port), ..] = node.list()?
                    && let Some(node) = node_address(host.text(), u16::try_from(*port).ok(), asked)
                    && !nodes.contains(&node)
                {
                    nodes.grow(1)?.push(node);
                }
            }
        }
        lock(&self.route).nodes = nodes;
        Ok(())
    }
}

impl Route {
    fn next_node(&mut self) -> Address {
        for _ in 0..2 {
            self.turn = (self.turn + 1) % self.nodes.len();
            if self.nodes[self.turn] != self.current {
                break;
            }
        }
        self.nodes[self.turn].clone()
    }
}

/// Reads `SLOT HOST:PORT`.
fn redirection(detail: &str, asked: &Address) -> Option<Address> {
    let (host, port) = detail.split(' ').nth(1)?.rsplit_once(':')?;
    node_address(host, port.parse().ok(), asked)
}

/// A node that gives no host means the one that it was reached by.
fn node_address(host: &str, port: Option<u16>, asked: &Address) -> Option<Address> {
    let host = match (host, asked) {
        ("", Address::Tcp(host, _)) => &**host,
        ("" | "?", _) => return None,
        _ => host,
    };
    Some(Address::Tcp(host.into(), port?))
}
