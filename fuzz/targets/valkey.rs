//! What comes from a server, and its URL. The first byte chooses the parser. Nothing connects.

#![no_main]

use dlferry::remote::fuzzing;
use dlferry_fuzz::seed;

libfuzzer_sys::fuzz_target!(init: seeds(), |input: &[u8]| run(input));

fn seeds() {
    let replies = "*3\r\n$2\r\nab\r\n:-7\r\n*2\r\n$-1\r\n+OK\r\n$4\r\nabcd\r\n-ERR no\r\n";
    seed("replies", format!("r{replies}"));
    for (at, descriptor) in fuzzing::descriptors().iter().enumerate() {
        seed(
            &format!("descriptor-{at}"),
            [&b"d"[..], descriptor].concat(),
        );
    }
    seed(
        "tcp",
        "uvalkeys://ann:a%2Fb@[::1]:7000/3?ssl_ca_certs=ca.pem",
    );
    seed("unix", "uunix:///run/a%20b.sock?db=2&password=x");
    seed("id", "ttensor:0123456789abcdef0123456789abcd");
    seed("error", "t13 it failed");
}

fn run(input: &[u8]) {
    match input {
        [b'r', rest @ ..] => fuzzing::replies(rest),
        [b'd', rest @ ..] => fuzzing::descriptor(rest),
        [b'u', rest @ ..] => fuzzing::url(&String::from_utf8_lossy(rest)),
        [b't', rest @ ..] => fuzzing::text(&String::from_utf8_lossy(rest)),
        _ => {}
    }
}
