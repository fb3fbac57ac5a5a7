#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/util.h"
#include "workload/workload.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER "ffffffffffffffffffffffffffffffff00000000000000000000000000000000"
#define UID "1b2c3d4e-0000-4111-8222-a1b2c3d4e5f6"
#define UID_ "1b2c3d4e_0000_4111_8222_a1b2c3d4e5f6"
#define HASH "0a1b2c3d4e5f60718293a4b5c6d7e8f9"
#define POD_SLICE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID_ ".slice"
#define POD_PATH "/kubepods/burstable/pod" UID "/" ID

struct fixture {
	char logs[32];
	struct workloads *workloads;
};

static struct np_cgroup_event event_for(enum np_hierarchy hierarchy, uint32_t id, const char *path)
{
	struct np_cgroup_event event = { .head.seq = id, .hierarchy = hierarchy };
	char *copy = xstrdup(path), *slash;

	while (event.depth < NP_CGROUP_DEPTH && (slash = strrchr(copy, '/'))) {
		snprintf(event.names[event.depth++], NP_CGROUP_NAME_LEN, "%s", slash + 1);
		*slash = '\0';
	}
	free(copy);
	return event;
}

static void learn(struct fixture *fixture, enum np_hierarchy hierarchy, uint32_t id,
		  const char *path)
{
	struct np_cgroup_event event = event_for(hierarchy, id, path);

	workloads_learn(fixture->workloads, &event);
}

static struct workload find(struct fixture *fixture, uint32_t v2, uint32_t v1)
{
	struct workload workload = { 0 };

	workloads_find(fixture->workloads, (uint32_t[]){ v2, v1 }, &workload);
	return workload;
}

static void add_log(const struct fixture *fixture, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", fixture->logs, name);
	assert_int_equal(mkdir(path, 0700), 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

static void remove_logs(const struct fixture *fixture)
{
	nftw(fixture->logs, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static int set_up(void **state)
{
	struct fixture *fixture = *state = xalloc(sizeof(*fixture));

	snprintf(fixture->logs, sizeof(fixture->logs), "/tmp/workload-XXXXXX");
	assert_non_null(mkdtemp(fixture->logs));
	add_log(fixture, "pods");
	add_log(fixture, "containers");
	fixture->workloads = workloads_new(fixture->logs);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	remove_logs(fixture);
	workloads_free(fixture->workloads);
	free(fixture);
	return 0;
}

static const struct {
	const char *path, *unit, *id, *uid;
} paths[] = {
	{ "", "", "", "" },
	{ "/system.slice", "", "", "" },
	{ "/system.slice/nginx.service", "nginx.service", "", "" },
	{ "/system.slice/_cpu.service/worker", "cpu.service", "", "" },
	{ "/system.slice/bad\xff.service", "bad\\xff.service", "", "" },
	{ "/system.slice/podman.service", "podman.service", "", "" },
	{ "/user.slice/user-0.slice/session-4.scope", "session-4.scope", "", "" },
	{ "/user.slice/user-7.slice/user@7.service/app.slice/db.service", "db.service", "", "" },
	{ "/docker/" ID, "", ID, "" },
	{ "/docker/" ID "0", "", "", "" },
	{ "/docker/" OTHER "/docker/" ID, "", ID, "" },
	{ "/system.slice/docker-" ID ".scope", "", ID, "" },
	{ "/system.slice/docker-" ID ".scope/system.slice/cron.service", "", ID, "" },
	{ "/system.slice/containerd.service/system.slice:docker:" ID, "", ID, "" },
	{ "/default/" ID, "", ID, "" },
	{ "/libpod_parent/libpod-" ID, "", ID, "" },
	{ "/machine.slice/libpod-" ID ".scope/container", "", ID, "" },
	{ "/machine.slice/machine-libpod_pod_" OTHER ".slice/libpod-" ID ".scope", "", ID, "" },
	{ "/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "", "" },
	{ "/user.slice/user-7.slice/user@7.service/user.slice/libpod-" ID ".scope", "", ID, "" },
	{ "/system.slice/web.service/libpod-payload-" ID, "web.service", ID, "" },
	{ POD_PATH, "", ID, UID },
	{ POD_PATH "/docker/" OTHER, "", ID, UID },
	{ "/kubepods/pod" HASH "/crio-" ID, "", ID, HASH },
	{ POD_SLICE "/cri-containerd-" ID ".scope", "", ID, UID },
	{ POD_SLICE "/docker-" ID ".scope", "", ID, UID },
	{ POD_SLICE "/crio-" ID ".scope/container", "", ID, UID },
	{ POD_SLICE "/crio-conmon-" ID ".scope", "", "", UID },
	{ "/kubepods.slice/kubepods-pod" UID_ ".slice/crio-" ID ".scope", "", ID, UID },
	{ "/system.slice/docker-" OTHER ".scope" POD_SLICE "/crio-" ID ".scope", "", ID, UID },
	{ "/system.slice/k3s.service/kubepods-besteffort-pod" UID_ ".slice:cri-containerd:" ID, "",
	  ID, UID },
};

static void test_paths_of_every_runtime(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct np_cgroup_event event = event_for(NP_CGROUP_V2, 1, paths[i].path);
		struct workload workload;
		char uid[POD_UID_SIZE];

		workload_parse_path(&event, &workload, uid);
		assert_string_equal(workload.unit, paths[i].unit);
		assert_string_equal(workload.container_id, paths[i].id);
		assert_string_equal(uid, paths[i].uid);
	}
}

static void test_names_with_no_end_stay_in_bounds(void **state)
{
	struct np_cgroup_event event;
	struct workload workload;
	char uid[POD_UID_SIZE];

	(void)state;
	memset(&event, 'a', sizeof(event));
	workload_parse_path(&event, &workload, uid);
	assert_string_equal(workload.container_id, "");
}

static void test_pod_keeps_its_names_after_its_logs_are_gone(void **state)
{
	struct workload workload;

	add_log(*state, "containers/web-1_shop_side-car-" OTHER ".log");
	add_log(*state, "containers/web-1_shop_my-app-" ID ".log");
	add_log(*state, "containers/unrelated.log");
	learn(*state, NP_CGROUP_V2, 5, POD_PATH);
	remove_logs(*state);
	learn(*state, NP_CGROUP_V2, 5, POD_PATH);
	workload = find(*state, 5, 0);
	assert_string_equal(workload.namespace, "shop");
	assert_string_equal(workload.pod, "web-1");
	assert_string_equal(workload.container, "my-app");
}

static void test_link_with_its_id_cut_short(void **state)
{
	add_log(*state, "containers/web-1_shop_app-0123456789abcdef01.log");
	learn(*state, NP_CGROUP_V2, 5, POD_PATH);
	assert_string_equal(find(*state, 5, 0).container, "app");
}

static void test_link_that_comes_late_is_found_by_a_retry(void **state)
{
	add_log(*state, "pods/shop_web-1_" UID);
	learn(*state, NP_CGROUP_V1, 5, POD_PATH);
	assert_string_equal(find(*state, 0, 5).pod, "web-1");
	assert_string_equal(find(*state, 0, 5).namespace, "shop");
	add_log(*state, "containers/web-1_shop_app-" ID ".log");
	for (int tries = 0; tries < 1000 && !find(*state, 0, 5).container[0]; tries++)
		usleep(10000);
	assert_string_equal(find(*state, 0, 5).container, "app");
}

static void test_container_in_v1_beats_the_runtimes_service_in_v2(void **state)
{
	learn(*state, NP_CGROUP_V2, 5, "/system.slice/containerd.service");
	learn(*state, NP_CGROUP_V1, 5, "/docker/" ID);
	assert_string_equal(find(*state, 5, 5).container_id, ID);
	assert_string_equal(find(*state, 5, 5).unit, "");
	assert_string_equal(find(*state, 5, 0).unit, "containerd.service");
}

static void test_reused_id_takes_the_new_path(void **state)
{
	learn(*state, NP_CGROUP_V2, 5, "/a.service");
	learn(*state, NP_CGROUP_V2, 5, "/b.service");
	assert_string_equal(find(*state, 5, 0).unit, "b.service");
}

static void test_full_table_forgets_what_was_used_longest_ago(void **state)
{
	const struct fixture *fixture = *state;

	for (uint32_t id = 1; id <= WORKLOADS_CGROUPS; id++)
		learn(*state, NP_CGROUP_V2, id, "/a.service");
	find(*state, 1, 0);
	learn(*state, NP_CGROUP_V2, WORKLOADS_CGROUPS + 1, "/a.service");
	assert_true(workloads_know(fixture->workloads, NP_CGROUP_V2, 1));
	assert_false(workloads_know(fixture->workloads, NP_CGROUP_V2, 2));
	assert_true(workloads_know(fixture->workloads, NP_CGROUP_V2, 3));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_paths_of_every_runtime),
		cmocka_unit_test(test_names_with_no_end_stay_in_bounds),
		TEST(test_pod_keeps_its_names_after_its_logs_are_gone),
		TEST(test_link_with_its_id_cut_short),
		TEST(test_link_that_comes_late_is_found_by_a_retry),
		TEST(test_container_in_v1_beats_the_runtimes_service_in_v2),
		TEST(test_reused_id_takes_the_new_path),
		TEST(test_full_table_forgets_what_was_used_longest_ago),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
