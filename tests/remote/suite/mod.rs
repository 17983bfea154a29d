//! One suite for every engine. After each test, the engine must hold nothing.

mod calls;
mod compute;
mod objects;

use dlferry::remote::{Location, LocationOptions};

use crate::server::{Cluster, Server};

/// An engine, with names that no other test uses.
pub struct Site {
    prefix: String,
    servers: Servers,
}

enum Servers {
    None,
    Single(Server),
    Cluster(&'static Cluster),
}

impl Site {
    fn at(servers: Servers) -> Self {
        Self {
            prefix: format!("{:08x}", fastrand::u32(..)),
            servers,
        }
    }

    pub fn open(&self, name: &str) -> Location {
        self.open_with(name, &LocationOptions::new())
    }

    pub fn open_with(&self, name: &str, options: &LocationOptions) -> Location {
        let url = match &self.servers {
            Servers::None => None,
            Servers::Single(server) => Some(server.url()),
            Servers::Cluster(cluster) => Some(cluster.nodes[0].url()),
        };
        Location::open(url.as_deref(), &format!("{}-{name}", self.prefix), options).unwrap()
    }

    fn assert_clean(&self) {
        match &self.servers {
            Servers::None => {
                for name in ["alice", "bob", "charlie"] {
                    assert!(self.open(name).search(&[]).unwrap().is_empty());
                }
            }
            Servers::Single(server) => server.await_keys("*", 0),
            Servers::Cluster(cluster) => {
                for node in &cluster.nodes {
                    node.await_keys(&format!("*{}*", self.prefix), 0);
                }
            }
        }
    }
}

macro_rules! tests {
    ($site:expr, $(#[$attribute:meta])? $module:ident: []) => {};
    ($site:expr, $(#[$attribute:meta])? $module:ident: [$test:ident, $($rest:ident,)*]) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            let site = $site;
            super::$module::$test(&site);
            site.assert_clean();
        }
        tests!($site, $(#[$attribute])? $module: [$($rest,)*]);
    };
}

macro_rules! suite {
    (objects: $objects:tt, calls: $calls:tt, compute: $compute:tt) => {
        mod in_process {
            use super::{Servers, Site};
            tests!(Site::at(Servers::None), objects: $objects);
            tests!(Site::at(Servers::None), #[ignore = "needs ONNX Runtime: make test-remote"] calls: $calls);
            tests!(Site::at(Servers::None), #[ignore = "needs ONNX Runtime: make test-remote"] compute: $compute);
        }
        suite!(single: Servers::Single(super::Server::start(&[])), $objects, $calls, $compute);
        suite!(cluster: Servers::Cluster(super::Cluster::shared()), $objects, $calls, $compute);
    };
    ($name:ident: $servers:expr, $objects:tt, $calls:tt, $compute:tt) => {
        mod $name {
            use super::{Servers, Site};
            tests!(Site::at($servers), #[ignore = "needs valkey-server: make test-remote"] objects: $objects);
            tests!(
                Site::at($servers),
                #[ignore = "needs valkey-server and ONNX Runtime: make test-remote"] calls: $calls
            );
            tests!(
                Site::at($servers),
                #[ignore = "needs valkey-server and ONNX Runtime: make test-remote"] compute: $compute
            );
        }
    };
}

suite! {
    objects: [
        every_dtype_and_layout_round_trips,
        sizes_around_chunk_limits_round_trip,
        one_gibibyte_round_trips,
        a_send_and_a_get_are_snapshots,
        a_pointer_has_its_attributes,
        only_a_collecting_pointer_deletes_its_object,
        the_garbage_collect_flag_can_be_changed,
        closing_deletes_what_is_owned,
        a_pointer_keeps_its_location_open,
        search_needs_every_tag,
        names_and_tags_stay_plain_text,
        an_unknown_id_is_not_found,
        of_several_takers_one_wins,
        a_get_that_races_a_delete_is_whole_or_not_found,
        a_move_keeps_data_tags_and_flag,
        a_failed_take_or_move_loses_nothing,
        a_plan_is_fetched_with_its_tags,
        bad_calls_are_refused_at_once,
    ],
    calls: [
        a_second_pointer_calls_the_bias_plan,
        calls_chain_without_waiting,
        a_call_has_several_inputs_and_outputs,
        large_inputs_plans_and_results_travel,
        inputs_outlive_the_calls_queued_on_them,
        a_failure_travels_down_a_chain,
        a_broken_model_fails_its_call,
        a_wait_can_be_made_of_short_ones,
        an_unwanted_call_never_runs,
        a_published_result_outlives_its_caller,
        a_result_moves_to_another_location,
        workers_share_calls_and_cache_plans,
        a_slow_call_on_a_live_worker_runs_once,
        a_stopped_worker_finishes_its_call,
        a_call_past_the_time_limit_fails,
        closing_ends_a_wait,
    ],
    compute: [
        arguments_go_with_their_call,
        pointers_compute,
        a_plan_takes_another_in,
        a_held_tensor_takes_only_allowed_plans,
    ]
}
