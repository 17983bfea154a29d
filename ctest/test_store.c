// The store's C interface, in one process.
#include <pthread.h>

#include "producer.h"
#include "store_support.h"

static int32_t numbers[] = {0, 1, 2, 3, 4, 5};

static dlf_tensor *transposed_by_another_producer(int *releases) {
  static const int64_t shape[] = {3, 2}, strides[] = {1, 3};
  return produce((dlf_desc){numbers, {DLF_DEVICE_CPU, 0}, 2, DLF_INT32, shape, strides, 0}, releases);
}

static void any_producers_tensor_is_put_and_outlives_the_store(void) {
  dlf_store *store = temporary(0), *reader;
  int releases = 0;
  dlf_tensor *source = transposed_by_another_producer(&releases), *t;
  dlf_put_options options = {.struct_size = sizeof options, .metadata = "a\0b", .metadata_size = 3};
  CHECK_OK(dlf_store_put(store, "clé", source, &options));
  CHECK_FAILS(dlf_store_put(store, "clé", source, NULL), DLF_E_EXISTS, "clé");
  CHECK(!dlf_store_key(source) && !dlf_store_sequence(source) && releases == 0);
  dlf_free(source);

  CHECK_OK(dlf_store_open(dlf_store_name(store), NULL, &reader));
  CHECK_OK(dlf_store_get(reader, "clé", 0, 0, &t));
  dlf_store_close(reader);
  dlf_store_close(store);
  CHECK(memcmp(dlf_data(t), (int32_t[]){0, 3, 1, 4, 2, 5}, sizeof numbers) == 0);
  CHECK(dlf_origin(t) == DLF_ORIGIN_STORE && dlf_flags(t) == DLF_FLAG_READ_ONLY);
  uint64_t size;
  CHECK(memcmp(dlf_store_metadata(t, &size), "a\0b", 3) == 0 && size == 3);
  CHECK_TEXT(dlf_store_key(t), "clé");
  CHECK_EQ(dlf_store_sequence(t), 1);
  dlf_free(t);
}

static void a_created_tensor_is_sealed_or_aborted(void) {
  dlf_store *store = temporary(0);
  dlf_tensor *draft, *view, *other;
  CHECK_OK(dlf_store_create(store, "x", DLF_UINT8, 1, (int64_t[]){9}, NULL, &draft));
  dlf_free(draft);
  CHECK_EQ(totals(store).used_bytes, 0);

  CHECK_OK(dlf_store_create(store, "x", DLF_UINT8, 1, (int64_t[]){9}, NULL, &draft));
  CHECK_OK(dlf_share(draft, &view));
  memset(dlf_data(draft), 7, 9);
  CHECK_EQ(filling(store, "x"), -1);
  CHECK_OK(dlf_store_seal(store, draft));
  CHECK_EQ(filling(store, "x"), 7);
  CHECK_OK(dlf_zeros(DLF_UINT8, 0, NULL, &other));
  CHECK_FAILS(dlf_copy(view, other), DLF_E_READ_ONLY, "read-only");
  CHECK_FAILS(dlf_store_seal(store, other), DLF_E_INVALID, "did not create");
  CHECK_FAILS(dlf_store_seal(NULL, view), DLF_E_INVALID, "store is NULL");
  CHECK_EQ(totals(store).pinned_bytes, 0);
  dlf_store_close(store);
}

static void a_queue_gives_the_kinds_that_the_caller_accepts(void) {
  dlf_store *store = temporary(0);
  int releases = 0;
  dlf_tensor *source = transposed_by_another_producer(&releases), *t;
  dlf_bundle *bundle;
  const char *names[] = {"w", "b"};
  CHECK_OK(dlf_store_put_bundle(store, "q/0", 2, names, (const dlf_tensor *[]){source, source}, NULL));
  CHECK_OK(dlf_store_put(store, "q/1", source, NULL));
  dlf_free(source);

  CHECK_OK(dlf_store_get_bundle(store, "q/0", 0, 0, &bundle));
  CHECK_TEXT(dlf_bundle_name(bundle, 1), "b");
  dlf_bundle_close(bundle);
  CHECK_FAILS(dlf_store_take_oldest(store, "q/", 0, 0, &t, NULL), DLF_E_INVALID, "is a bundle");
  CHECK_FAILS(dlf_store_take_oldest(store, "q/", 0, 0, NULL, NULL), DLF_E_INVALID, "both NULL");
  CHECK_OK(dlf_store_take_oldest(store, "q/", DLF_GET_PRIVATE, 0, &t, &bundle));
  CHECK(!t);
  CHECK_OK(dlf_bundle_get(bundle, "b", &t));
  dlf_bundle_close(bundle);
  CHECK_TEXT(dlf_store_key(t), "q/0");
  CHECK(dlf_flags(t) == 0 && ((int32_t *)dlf_data(t))[1] == 3 && !dlf_store_metadata(t, NULL));
  dlf_free(t);

  CHECK_FAILS(dlf_store_get_next(store, "q/1", 2, 0, 1, &t, &bundle), DLF_E_TIMEOUT, "after");
  CHECK_OK(dlf_store_get_next(store, "q/1", 1, DLF_GET_TAKE, 0, &t, &bundle));
  CHECK(t && !bundle);
  dlf_free(t);
  CHECK_FAILS(dlf_store_take_oldest(store, "q/", 0, 0, &t, &bundle), DLF_E_NOT_FOUND, "q/");
  CHECK(!t && !bundle);
  dlf_store_close(store);
}

static void a_wait_says_which_keys_exist_also_on_a_timeout(void) {
  dlf_store *store = temporary(0);
  const char *keys[] = {"a", "b"};
  bool ready[] = {true, false}, found;
  size_t count;
  CHECK_OK(put_filled(store, "b", 1, 1, 0, 0));
  CHECK_FAILS(dlf_store_wait(store, 2, keys, 2, 1, ready), DLF_E_TIMEOUT, "2 are needed");
  CHECK(!ready[0] && ready[1]);
  CHECK_OK(dlf_store_wait(store, 2, keys, 1, DLF_FOREVER, NULL));
  CHECK_OK(dlf_store_contains(store, "b", &found));
  CHECK_OK(dlf_store_count(store, &count));
  CHECK(found && count == 1);
  dlf_store_close(store);
}

static void listings_and_statistics_outlive_the_store(void) {
  dlf_store *store = temporary(4096);
  dlf_store_listing *listing;
  dlf_store_statistics *statistics;
  dlf_tensor *held;
  CHECK_OK(put_filled(store, "a/1", 1, 100, DLF_PUT_EVICTABLE, 0));
  CHECK_OK(put_filled(store, "b/1", 1, 1, 0, 0));
  CHECK_OK(dlf_store_list(store, "a/", &listing));
  CHECK_OK(dlf_store_get(store, "b/1", DLF_GET_TAKE, 0, &held));
  CHECK_OK(dlf_store_stats(store, &statistics));
  dlf_free(held);
  dlf_store_close(store);

  const dlf_store_entry *entry = dlf_store_listing_entry(listing, 0);
  CHECK(dlf_store_listing_count(listing) == 1 && !dlf_store_listing_entry(listing, 1));
  CHECK_TEXT(entry->key, "a/1");
  CHECK(entry->dtype == DLF_UINT8 && entry->ndim == 1 && entry->shape[0] == 100);
  CHECK(entry->evictable && !entry->pinned && entry->state == DLF_STATE_SEALED);
  dlf_store_listing_free(listing);

  CHECK(statistics->capacity == 4096 && statistics->used_bytes == 192 && statistics->temporary);
  CHECK(statistics->client_count == 1 && !dlf_store_statistics_client(statistics, 1));
  const dlf_store_client *client = dlf_store_statistics_client(statistics, 0);
  CHECK(client->is_self && client->pid == (uint32_t)getpid());
  CHECK_TEXT(dlf_store_listing_entry(client->pins, 0)->key, "b/1");
  CHECK_EQ(dlf_store_listing_entry(client->pins, 0)->state, DLF_STATE_REMOVED);
  dlf_store_statistics_free(statistics);
}

static void a_subscription_gives_the_longest_key_whole(void) {
  dlf_store *store = temporary(0);
  dlf_subscription *events;
  dlf_store_event event;
  char key[DLF_STORE_MAX_KEY + 1] = {0};
  memset(key, 'k', DLF_STORE_MAX_KEY);
  CHECK_OK(dlf_store_subscribe(store, NULL, &events));
  CHECK_OK(put_filled(store, key, 1, 1, 0, 0));
  CHECK_OK(dlf_store_remove(store, key));
  dlf_store_close(store);
  for (int32_t kind = DLF_EVENT_SEALED; kind <= DLF_EVENT_REMOVED; kind++) {
    CHECK_OK(dlf_subscription_next(events, 0, &event));
    CHECK(event.kind == kind && event.sequence == 1 && event.key_size == DLF_STORE_MAX_KEY);
    CHECK_TEXT(event.key, key);
  }
  CHECK_FAILS(dlf_subscription_next(events, 0, &event), DLF_E_TIMEOUT, "no event");
  dlf_subscription_close(events);
}

static void *trigger_soon(void *cancel) {
  usleep(20000);
  dlf_cancel_trigger(cancel);
  return NULL;
}

static void a_flag_cancels_the_waits_of_the_thread_that_bound_it(void) {
  dlf_store *store = temporary(64);
  dlf_cancel *cancel;
  dlf_tensor *t;
  pthread_t thread;
  CHECK_OK(dlf_cancel_create(&cancel));
  CHECK(dlf_cancel_bind(cancel) == NULL);
  CHECK_EQ(pthread_create(&thread, NULL, trigger_soon, cancel), 0);
  CHECK_FAILS(dlf_store_get(store, "x", 0, DLF_FOREVER, &t), DLF_E_CANCELLED, "cancelled");
  pthread_join(thread, NULL);
  CHECK_OK(put_filled(store, "all", 1, 64, 0, DLF_FOREVER));
  CHECK_FAILS(put_filled(store, "x", 1, 1, 0, DLF_FOREVER), DLF_E_CANCELLED, "cancelled");
  CHECK(dlf_cancel_bind(NULL) == cancel);
  CHECK_FAILS(dlf_store_get(store, "x", 0, 1, &t), DLF_E_TIMEOUT, "\"x\"");
  dlf_cancel_bind(cancel);
  dlf_cancel_free(cancel);
  CHECK_FAILS(put_filled(store, "x", 1, 1, 0, 1), DLF_E_FULL, "no room");
  dlf_store_close(store);
}

static void a_store_at_a_path_is_created_reopened_and_destroyed(void) {
  const char *path = scratch("store");
  dlf_store_options options = {sizeof options, DLF_STORE_CREATE, 4096, 5, 0640, 3};
  dlf_store *store;
  CHECK_FAILS(dlf_store_open(path, NULL, &store), DLF_E_NOT_FOUND, path);
  CHECK_OK(dlf_store_open(path, &options, &store));
  CHECK_OK(put_filled(store, "x", 4, 10, 0, 0));
  dlf_store_close(store);
  CHECK_OK(dlf_store_open(path, NULL, &store));
  CHECK_OK(dlf_store_destroy(path));
  CHECK(filling(store, "x") == 4 && totals(store).max_objects == 5 && totals(store).max_clients == 3);
  CHECK_FAILS(dlf_store_destroy(path), DLF_E_NOT_FOUND, path);
  dlf_store_close(store);
}

static void bad_arguments_are_named(void) {
  dlf_store *store = temporary(0), *other;
  dlf_tensor *t;
  dlf_store_options opening = {.struct_size = sizeof opening, .flags = 8};
  dlf_put_options putting = {.struct_size = sizeof putting, .metadata_size = 1};
  CHECK_FAILS(dlf_store_open(NULL, &opening, &other), DLF_E_INVALID, "options->flags");
  CHECK_FAILS(dlf_store_get(NULL, "x", 0, 0, &t), DLF_E_INVALID, "store is NULL");
  CHECK_FAILS(dlf_store_get(store, "\xff", 0, 0, &t), DLF_E_INVALID, "key is not UTF-8");
  CHECK_FAILS(dlf_store_get(store, "x", 4, 0, &t), DLF_E_INVALID, "flags");
  CHECK_FAILS(dlf_store_get(store, "x", 0, -2, &t), DLF_E_INVALID, "timeout_ms is -2");
  CHECK_FAILS(dlf_store_put(store, "x", NULL, NULL), DLF_E_INVALID, "t is NULL");
  CHECK_FAILS(dlf_store_create(store, "x", DLF_INT8, 0, NULL, &putting, &t), DLF_E_INVALID, "metadata");
  CHECK_FAILS(dlf_store_create(store, "x", DLF_INT8, 1, (int64_t[]){-1}, NULL, &t), DLF_E_INVALID, "shape[0]");
  CHECK_FAILS(dlf_store_wait(store, 1, NULL, 1, 0, NULL), DLF_E_INVALID, "keys is NULL");
  CHECK_OK(put_filled(store, "x", 1, 1, 0, 0));
  CHECK_FAILS(dlf_store_get(store, "x", DLF_GET_TAKE, 0, NULL), DLF_E_INVALID, "out is NULL");
  CHECK_EQ(filling(store, "x"), 1);
  dlf_store_close(store);
  dlf_store_close(NULL);
  dlf_store_listing_free(NULL);
  dlf_store_statistics_free(NULL);
  dlf_subscription_close(NULL);
  dlf_cancel_free(NULL);
}

static dlf_pressure pressure(bool renew) {
  dlf_pressure pins;
  CHECK_OK(dlf_store_pressure(renew, &pins));
  return pins;
}

static void the_pressure_says_what_is_pinned_and_whether_a_put_lacks_room(void) {
  for (uint32_t flags = 0; flags <= DLF_STORE_FORMAT_1; flags += DLF_STORE_FORMAT_1) {
    dlf_store_options options = {.struct_size = sizeof options, .flags = flags, .capacity = 1 << 20};
    dlf_store *store, *visitor;
    dlf_tensor *t;
    CHECK_OK(dlf_store_open(NULL, &options, &store));
    CHECK_OK(put_filled(store, "a", 1, 3 << 18, 0, 0));
    CHECK_OK(dlf_store_open(dlf_store_name(store), NULL, &visitor));
    CHECK_OK(dlf_store_get(visitor, "a", DLF_GET_TAKE, 0, &t));
    dlf_store_close(visitor);
    dlf_pressure pins = pressure(false);
    CHECK(pins.objects == 1 && pins.share == 0.75 && !pins.wanted);

    for (int64_t timeout_ms = 0; timeout_ms < 2; timeout_ms++) {
      CHECK_FAILS(put_filled(store, "b", 2, 1 << 19, 0, timeout_ms), DLF_E_FULL, "pinned");
      CHECK(pressure(false).wanted && pressure(true).wanted && !pressure(false).wanted);
    }
    dlf_free(t);
    CHECK_OK(put_filled(store, "b", 2, 1 << 19, 0, 0));
    pins = pressure(false);
    CHECK_EQ(filling(store, "b"), 2);
    CHECK(pins.objects == 0 && pins.share == 0 && pressure(false).released != pins.released);
    dlf_store_close(store);
  }
  CHECK_FAILS(dlf_store_pressure(false, NULL), DLF_E_INVALID, "out is NULL");
}

int main(void) {
  RUN(any_producers_tensor_is_put_and_outlives_the_store);
  RUN(a_created_tensor_is_sealed_or_aborted);
  RUN(a_queue_gives_the_kinds_that_the_caller_accepts);
  RUN(a_wait_says_which_keys_exist_also_on_a_timeout);
  RUN(listings_and_statistics_outlive_the_store);
  RUN(a_subscription_gives_the_longest_key_whole);
  RUN(a_flag_cancels_the_waits_of_the_thread_that_bound_it);
  RUN(a_store_at_a_path_is_created_reopened_and_destroyed);
  RUN(the_pressure_says_what_is_pinned_and_whether_a_put_lacks_room);
  RUN(bad_arguments_are_named);
  return finish();
}
