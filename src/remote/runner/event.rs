//! What a worker logs.

use std::{fmt, time::Duration};

use crate::{Error, plan::Signature};

/// Something that a worker did. It prints as one line of a log.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// It took a call.
    #[non_exhaustive]
    Started {
        /// The call's id.
        call: &'a str,
        /// The plan's id.
        plan: &'a str,
    },
    /// It loaded a plan that was not in its cache.
    #[non_exhaustive]
    Loaded {
        /// The plan's id.
        plan: &'a str,
        /// What the plan takes and gives.
        signature: &'a Signature,
        /// How long fetching and loading took.
        elapsed: Duration,
    },
    /// It holds data, and is about to run a plan that is allowed. One that it refuses is [`Event::Finished`], with
    /// an error of the kind [`Denied`](crate::ErrorKind::Denied).
    #[non_exhaustive]
    Allowed {
        /// The call's id.
        call: &'a str,
        /// The plan's hash.
        sha256: &'a str,
        /// The ids of the held tensors that it takes.
        held: &'a [&'a str],
    },
    /// It is done with a call.
    #[non_exhaustive]
    Finished {
        /// The call's id.
        call: &'a str,
        /// The plan's id.
        plan: &'a str,
        /// How long the call took.
        elapsed: Duration,
        /// Why it failed, if it did.
        error: Option<&'a Error>,
    },
    /// Its server is out of reach or refuses it. It keeps trying.
    #[non_exhaustive]
    Trouble {
        /// What went wrong.
        error: &'a Error,
    },
    /// Its server answers again.
    Recovered,
    /// ONNX Runtime goes on with a call that has failed or is no longer wanted, and nothing can end
    /// that but the end of the process. Until then, or until [`Event::Resumed`], the worker does not
    /// count as serving, and stopping it does not wait for its thread.
    #[non_exhaustive]
    Stuck {
        /// The call's id.
        call: &'a str,
        /// The plan's id.
        plan: &'a str,
    },
    /// It was stuck, and serves again.
    Resumed,
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Started { call, plan } => write!(f, "{call} started: {plan}"),
            Self::Loaded {
                plan,
                signature,
                elapsed,
            } => write!(f, "{plan} loaded in {elapsed:.1?}: {signature}"),
            Self::Allowed { call, sha256, held } => {
                write!(f, "{call} runs the plan {sha256} on [{}]", held.join(", "))
            }
            Self::Finished {
                call,
                elapsed,
                error,
                ..
            } => match error {
                None => write!(f, "{call} finished in {elapsed:.1?}"),
                Some(error) => write!(f, "{call} failed in {elapsed:.1?}: {error}"),
            },
            Self::Trouble { error } => write!(f, "still trying: {error}"),
            Self::Recovered => f.write_str("the server answers again"),
            Self::Stuck { call, .. } => write!(
                f,
                "stuck in {call}, which ONNX Runtime does not give up; not serving until it does"
            ),
            Self::Resumed => f.write_str("serving again"),
        }
    }
}
