/* A stand-in for libibverbs with one device, `standin0`, that has what SoftRoCE lacks: a clock,
 * completion timestamps, raw-packet QPs, sniffer rules, rate limits and delay drop. It is compiled
 * against rdma-core's own header, so a wrong layout in the bindings shows. It aborts on a use that a
 * real provider forbids.
 *
 * Every request completes at once. An RC message goes nowhere, which makes it a null device. A raw
 * frame goes to this process's sniffers, as it does on mlx5, and to no wire.
 *
 * STAND_IN_NETDEV  its network interface; lo by default. Its GIDs are 192.0.2.1 and 192.0.2.2.
 * STAND_IN_HOST    a number N. It then has eight devices: standinK is on the interface hNpK, with 10.0.N.(K + 1)
 * STAND_IN_LACKS   any of: clock, steering, rules, privilege, progress (sends never complete);
 *                  and ppm=N, for a clock that runs so many millionths fast;
 *                  and mlx5, bnxt, irdma or ionic, for whatever that family's driver refuses
 */
#define _GNU_SOURCE
#include <errno.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define REQUIRE(rule) ((rule) ? (void)0 : (fprintf(stderr, "stand-in: broken rule: %s\n", #rule), abort()))
#define FAIL(code) (errno = (code), NULL)
#define NEW(type) ((type *)calloc(1, sizeof(type)))

enum { KHZ = 156250, DEEPEST = 1 << 22, SNIFFERS = 8, ROUTE_HOP_LIMIT = 128 };
static const uint64_t MASK = (1ull << 48) - 1;

struct entry { uint64_t wr_id, ticks, due; uint32_t status, opcode, len, frees; struct qp *qp; };

struct cq {
	struct ibv_cq_ex ex;
	struct entry *ring, current;
	uint32_t size, head, tail, users;
	int armed, polling;
	/* No spinlock: a sender takes it for the device, and may have preempted the poller that holds it. */
	pthread_mutex_t lock;
};

struct receive { uint64_t wr_id; struct ibv_sge to; };

struct qp {
	struct ibv_qp qp;
	struct ibv_qp_cap cap;
	struct receive *receives;
	uint32_t first, last, posted, freed, unsignalled, rules;
	int stuck, stalls;
	/* With a rate limit: the nanoseconds between two frames, and when the last one leaves. */
	uint64_t every, last_due;
};

#define RAILS 8
static struct ibv_device devices[RAILS];
static struct { struct ibv_flow flow; struct qp *qp; } sniffers[SNIFFERS];
/* Guards the sniffers and the receive queues. */
static pthread_mutex_t port = PTHREAD_MUTEX_INITIALIZER;

static int lacks(const char *what) { return getenv("STAND_IN_LACKS") && strstr(getenv("STAND_IN_LACKS"), what); }

/* The UDP port that leads to a queue without buffers, and whether a frame waits for one. */
static uint16_t stalling_port;
static int stalled;

/* Of the four families only mlx5 has UC, raw-packet QPs and a clock that can be read. */
static int is_plain(void) { return lacks("bnxt") || lacks("irdma") || lacks("ionic"); }
static int deepest_queue(void) { return lacks("mlx5") ? 8192 : is_plain() ? 4063 : 1 << 15; }

static uint64_t nanoseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

/* The clock runs with the host's, 6.4 ns to a tick, and wraps 50 ms after its first reading. */
static uint64_t ticks(void)
{
	static uint64_t start;
	static int64_t ppm;
	uint64_t count = nanoseconds() * 5 / 32;
	if (!start)
		start = count, ppm = lacks("ppm=") ? atoi(strstr(getenv("STAND_IN_LACKS"), "ppm=") + 4) : 0;
	return ((count - start) * (1000000 + ppm) / 1000000 - 50 * KHZ) & MASK;
}

/* Completion queues */

/* The caller holds the queue's lock. */
static inline __attribute__((always_inline)) void complete(struct cq *cq, struct entry entry)
{
	REQUIRE(cq->tail - cq->head < (uint32_t)cq->ex.cqe);
	cq->ring[cq->tail++ & (cq->size - 1)] = entry;
	if (cq->armed)
		cq->armed = 0, eventfd_write(cq->ex.channel->fd, 1);
}

static int step(struct ibv_cq_ex *ex)
{
	struct cq *cq = (struct cq *)ex;
	if (cq->head == cq->tail)
		return ENOENT;
	uint64_t due = cq->ring[cq->head & (cq->size - 1)].due;
	if (stalled || (due && due > nanoseconds()))
		return ENOENT;
	cq->current = cq->ring[cq->head++ & (cq->size - 1)];
	cq->current.qp->freed += cq->current.frees;
	ex->wr_id = cq->current.wr_id, ex->status = cq->current.status;
	return 0;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = (struct cq *)ex;
	REQUIRE(!attr->comp_mask && !cq->polling);
	pthread_mutex_lock(&cq->lock);
	if (step(ex))
		return pthread_mutex_unlock(&cq->lock), ENOENT;
	cq->polling = 1;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct cq *cq = (struct cq *)ex;
	REQUIRE(cq->polling);
	cq->polling = 0;
	pthread_mutex_unlock(&cq->lock);
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex) { return ((struct cq *)ex)->current.opcode; }
static uint32_t read_len(struct ibv_cq_ex *ex) { return ((struct cq *)ex)->current.len; }
static uint64_t read_ticks(struct ibv_cq_ex *ex) { return ((struct cq *)ex)->current.ticks; }
static unsigned read_flags(struct ibv_cq_ex *ex) { return (void)ex, 0; }

static int poll_cq(struct ibv_cq *base, int room, struct ibv_wc *wc)
{
	struct cq *cq = (struct cq *)base;
	int count = 0;
	pthread_mutex_lock(&cq->lock);
	for (; count < room && !step(&cq->ex); count++) {
		struct entry *e = &cq->current;
		wc[count] = (struct ibv_wc){ .wr_id = e->wr_id, .status = e->status, .opcode = e->opcode, .byte_len = e->len };
	}
	pthread_mutex_unlock(&cq->lock);
	return count;
}

static int arm(struct ibv_cq *base, int solicited)
{
	struct cq *cq = (struct cq *)base;
	pthread_mutex_lock(&cq->lock);
	cq->armed = !solicited;
	return pthread_mutex_unlock(&cq->lock);
}

struct channel { struct ibv_comp_channel channel; struct ibv_cq *cq; };

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *tag, struct ibv_comp_channel *channel, int vector)
{
	struct cq *cq = NEW(struct cq);
	REQUIRE(channel && !vector);
	for (cq->size = 1; cq->size < (uint32_t)depth;)
		cq->size *= 2;
	cq->ring = calloc(cq->size, sizeof(*cq->ring));
	cq->ex = (struct ibv_cq_ex){ .context = context, .channel = channel, .cq_context = tag, .cqe = depth };
	pthread_mutex_init(&cq->lock, NULL);
	return ((struct channel *)channel)->cq = (struct ibv_cq *)cq;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	struct ibv_cq_ex *ex = (void *)ibv_create_cq(context, init->cqe, init->cq_context, init->channel, init->comp_vector);
	ex->start_poll = start_poll, ex->next_poll = step, ex->end_poll = end_poll;
	ex->read_opcode = read_opcode, ex->read_wc_flags = read_flags;
	ex->read_byte_len = init->wc_flags & IBV_WC_EX_WITH_BYTE_LEN ? read_len : NULL;
	ex->read_completion_ts = init->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP ? read_ticks : NULL;
	return ex;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	REQUIRE(!((struct cq *)cq)->users);
	return free(((struct cq *)cq)->ring), free(cq), 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *channel = NEW(struct channel);
	channel->channel = (struct ibv_comp_channel){ .context = context, .fd = eventfd(0, EFD_SEMAPHORE) };
	return &channel->channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { return close(channel->fd), free(channel), 0; }
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) { cq->comp_events_completed += count; }

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **tag)
{
	eventfd_t one;
	*cq = ((struct channel *)channel)->cq, *tag = (*cq)->cq_context;
	return eventfd_read(channel->fd, &one);
}

/* Queue pairs */

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	static uint32_t number = 0x100;
	if (init->qp_type == IBV_QPT_RAW_PACKET && lacks("privilege"))
		return FAIL(EPERM);
	if (is_plain() && init->qp_type != IBV_QPT_RC && init->qp_type != IBV_QPT_UD)
		return FAIL(EOPNOTSUPP);
	if ((int)init->cap.max_send_wr > deepest_queue() || (int)init->cap.max_recv_wr > deepest_queue())
		return FAIL(EINVAL);
	struct qp *qp = NEW(struct qp);
	qp->qp = (struct ibv_qp){ .context = pd->context, .pd = pd, .send_cq = init->send_cq, .recv_cq = init->recv_cq,
				  .qp_type = init->qp_type, .qp_num = __sync_fetch_and_add(&number, 1) };
	qp->cap = init->cap, qp->stuck = lacks("progress");
	qp->receives = calloc(qp->cap.max_recv_wr, sizeof(*qp->receives));
	((struct cq *)init->send_cq)->users++;
	return &qp->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int only = IBV_QP_STATE | (attr->qp_state == IBV_QPS_INIT ? IBV_QP_PORT : 0);
	/* As on irdma, a QP that is sent to RESET never comes up again. */
	if (attr->qp_state == IBV_QPS_RESET)
		return qp->state = IBV_QPS_ERR, 0;
	if (attr->qp_state != qp->state + 1)
		return EINVAL;
	if (qp->qp_type == IBV_QPT_RAW_PACKET && mask != only)
		return EINVAL;
	/* bnxt_re takes the priority from the service level. */
	REQUIRE(!(mask & IBV_QP_AV) || attr->ah_attr.sl == attr->ah_attr.grh.traffic_class >> 5);
	return qp->state = attr->qp_state, 0;
}

/* The kernel puts the route's hop limit in the place of the one that was asked for. */
int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	REQUIRE(qp && init && mask == IBV_QP_AV);
	return attr->ah_attr.grh.hop_limit = ROUTE_HOP_LIMIT, 0;
}

static int limit_rate(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *limit)
{
	if (qp->qp_type != IBV_QPT_RAW_PACKET || qp->state != IBV_QPS_RTS || limit->comp_mask || !limit->rate_limit)
		return EINVAL;
	return ((struct qp *)qp)->every = limit->typical_pkt_sz * 8000000ull / limit->rate_limit, 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	REQUIRE(pd && attr->is_global);
	return NEW(struct ibv_ah);
}

int ibv_destroy_ah(struct ibv_ah *ah) { return free(ah), 0; }

int ibv_destroy_qp(struct ibv_qp *base)
{
	struct qp *qp = (struct qp *)base;
	REQUIRE(!qp->rules);
	if (base->send_cq)
		((struct cq *)base->send_cq)->users--;
	return free(qp->receives), free(qp), 0;
}

static int post_recv(struct ibv_qp *base, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	struct qp *qp = (struct qp *)base;
	REQUIRE(base->state != IBV_QPS_RESET && wr->num_sge == 1 && !wr->next);
	pthread_mutex_lock(&port);
	int full = qp->last - qp->first == qp->cap.max_recv_wr;
	if (!full)
		qp->receives[qp->last++ % qp->cap.max_recv_wr] = (struct receive){ wr->wr_id, *wr->sg_list };
	pthread_mutex_unlock(&port);
	return full ? (*refused = wr, ENOMEM) : 0;
}

/* A sniffer without a buffer misses the frame, and is not told. */
static void mirror(const struct ibv_sge *frame)
{
	pthread_mutex_lock(&port);
	stalled |= stalling_port && frame->length >= 38 && !memcmp((char *)frame->addr + 36, &stalling_port, 2);
	for (int i = 0; i < SNIFFERS; i++) {
		struct qp *qp = sniffers[i].qp;
		if (!qp || qp->first == qp->last)
			continue;
		struct receive *buffer = &qp->receives[qp->first++ % qp->cap.max_recv_wr];
		struct cq *cq = (struct cq *)qp->qp.recv_cq;
		int status = frame->length <= buffer->to.length ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR;
		if (status == IBV_WC_SUCCESS)
			memcpy((void *)buffer->to.addr, (void *)frame->addr, frame->length);
		pthread_mutex_lock(&cq->lock);
		complete(cq, (struct entry){ buffer->wr_id, ticks(), 0, status, IBV_WC_RECV, frame->length, 0, qp });
		pthread_mutex_unlock(&cq->lock);
	}
	pthread_mutex_unlock(&port);
}

static int post_send(struct ibv_qp *base, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
	struct qp *qp = (struct qp *)base;
	struct cq *cq = (struct cq *)base->send_cq;
	uint64_t now = ticks();
	REQUIRE(base->state == IBV_QPS_RTS);
	pthread_mutex_lock(&cq->lock);
	for (; wr && qp->posted - qp->freed < qp->cap.max_send_wr; wr = wr->next) {
		qp->posted++, qp->unsignalled++;
		if (qp->stuck)
			continue;
		if (base->qp_type == IBV_QPT_RAW_PACKET) {
			REQUIRE(wr->opcode == IBV_WR_SEND && wr->num_sge == 1 && wr->sg_list->length >= 18);
			mirror(wr->sg_list);
		}
		uint64_t at = now, due = 0;
		if (qp->every) {
			uint64_t posted = nanoseconds();
			due = qp->last_due = qp->last_due + qp->every > posted ? qp->last_due + qp->every : posted;
			at = (now + (due - posted) * 5 / 32) & MASK;
		}
		if (wr->send_flags & IBV_SEND_SIGNALED) {
			complete(cq, (struct entry){ wr->wr_id, at, due, IBV_WC_SUCCESS, IBV_WC_SEND, 0, qp->unsignalled, qp });
			qp->unsignalled = 0;
		}
	}
	pthread_mutex_unlock(&cq->lock);
	return wr ? (*refused = wr, ENOMEM) : 0;
}

/* Delay drop. While a frame waits for a buffer, nothing on the device completes. */

static int post_to_wq(struct ibv_wq *wq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	REQUIRE(wq->state == IBV_WQS_RDY && wr->num_sge == 1 && refused);
	return stalled = stalling_port = 0;
}

static struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *init)
{
	if (is_plain())
		return FAIL(EOPNOTSUPP);
	REQUIRE(init->wq_type == IBV_WQT_RQ && init->pd && init->comp_mask == IBV_WQ_INIT_ATTR_FLAGS &&
		init->create_flags == IBV_WQ_FLAGS_DELAY_DROP);
	struct ibv_wq *wq = NEW(struct ibv_wq);
	((struct cq *)init->cq)->users++;
	return wq->context = context, wq->cq = init->cq, wq->post_recv = post_to_wq, wq;
}

static int modify_wq(struct ibv_wq *wq, struct ibv_wq_attr *attr)
{
	REQUIRE(attr->attr_mask == IBV_WQ_ATTR_STATE);
	return wq->state = attr->wq_state, 0;
}

static int destroy_wq(struct ibv_wq *wq) { return ((struct cq *)wq->cq)->users--, stalled = 0, free(wq), 0; }

static struct ibv_rwq_ind_table *create_table(struct ibv_context *context, struct ibv_rwq_ind_table_init_attr *init)
{
	REQUIRE(!init->log_ind_tbl_size && !init->comp_mask && init->ind_tbl[0]->context == context);
	return NEW(struct ibv_rwq_ind_table);
}

static int destroy_table(struct ibv_rwq_ind_table *table) { return free(table), 0; }

/* The rules are those of create_rss_raw_qp_tir in hw/mlx5/qp.c. */
static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	struct ibv_rx_hash_conf *hash = &init->rx_hash_conf;
	REQUIRE(init->qp_type == IBV_QPT_RAW_PACKET && !init->send_cq && init->rwq_ind_tbl &&
		init->comp_mask == (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH));
	REQUIRE(hash->rx_hash_function == IBV_RX_HASH_FUNC_TOEPLITZ && hash->rx_hash_key_len == 40 && !hash->rx_hash_fields_mask);
	struct qp *qp = NEW(struct qp);
	return qp->qp.context = context, qp->stalls = 1, &qp->qp;
}

static struct ibv_flow stalling_rule;

static struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *rule)
{
	int i = 0;
	if (((struct qp *)qp)->stalls) {
		struct ibv_flow_spec_tcp_udp *udp = (void *)(rule + 1);
		REQUIRE(rule->type == IBV_FLOW_ATTR_NORMAL && rule->num_of_specs == 1 && rule->size == sizeof(*rule) + sizeof(*udp));
		REQUIRE(udp->type == IBV_FLOW_SPEC_UDP && udp->size == sizeof(*udp) && udp->mask.dst_port == 0xFFFF);
		return stalling_port = udp->val.dst_port, stalling_rule.context = qp->context, &stalling_rule;
	}
	if (lacks("rules"))
		return FAIL(EOPNOTSUPP);
	if (qp->qp_type != IBV_QPT_RAW_PACKET || rule->type != IBV_FLOW_ATTR_SNIFFER || rule->comp_mask ||
	    rule->size != sizeof(*rule) || rule->num_of_specs || rule->flags || rule->port != 1)
		return FAIL(EINVAL);
	pthread_mutex_lock(&port);
	while (sniffers[i].qp)
		REQUIRE(++i < SNIFFERS);
	sniffers[i].flow = (struct ibv_flow){ .context = qp->context, .handle = i };
	(sniffers[i].qp = (struct qp *)qp)->rules++;
	pthread_mutex_unlock(&port);
	return &sniffers[i].flow;
}

static int destroy_flow(struct ibv_flow *flow)
{
	if (flow == &stalling_rule)
		return stalling_port = 0;
	pthread_mutex_lock(&port);
	sniffers[flow->handle].qp->rules--, sniffers[flow->handle].qp = NULL;
	return pthread_mutex_unlock(&port);
}

/* The device */

struct ibv_device **ibv_get_device_list(int *count)
{
	static struct ibv_device *list[RAILS + 1];
	*count = getenv("STAND_IN_HOST") ? RAILS : 1;
	pthread_mutex_lock(&port);
	for (int rail = 0; rail < *count; rail++)
		if (!list[rail])
			sprintf(devices[rail].name, "standin%d", rail), list[rail] = &devices[rail];
	pthread_mutex_unlock(&port);
	return list;
}

void ibv_free_device_list(struct ibv_device **list) { (void)list; }
const char *ibv_get_device_name(struct ibv_device *named) { return named->name; }

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){ .fw_ver = "0.0", .phys_port_cnt = 1, .max_cqe = DEEPEST, .max_qp_wr = deepest_queue(),
					  .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16,
					  .device_cap_flags = lacks("steering") || is_plain() ? 0 : IBV_DEVICE_MANAGED_FLOW_STEERING };
	return (void)context, 0;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	REQUIRE(!input && size >= offsetof(struct ibv_device_attr_ex, device_cap_flags_ex));
	memset(attr, 0, size);
	if (!lacks("clock"))
		attr->hca_core_clock = KHZ, attr->completion_timestamp_mask = MASK;
	return ibv_query_device(context, &attr->orig_attr);
}

static int query_clock(struct ibv_context *context, struct ibv_values_ex *values)
{
	values->raw_clock = (struct timespec){ .tv_nsec = ticks() };
	return (void)context, values->comp_mask == IBV_VALUES_MASK_RAW_CLOCK ? 0 : EINVAL;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *compat)
{
	struct ibv_port_attr *attr = (struct ibv_port_attr *)compat;
	attr->state = IBV_PORT_ACTIVE, attr->active_mtu = IBV_MTU_4096, attr->gid_tbl_len = 2;
	attr->link_layer = IBV_LINK_LAYER_ETHERNET;
	return (void)context, number == 1 ? 0 : EINVAL;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t number, uint32_t index, struct ibv_gid_entry *entry,
		      uint32_t flags, size_t size)
{
	REQUIRE(context && !flags && size == sizeof(*entry));
	*entry = (struct ibv_gid_entry){ .gid.raw = { [10] = 255, 255, 192, 0, 2, 1 + index }, .gid_index = index,
					 .port_num = number, .gid_type = IBV_GID_TYPE_ROCE_V2,
					 .ndev_ifindex = if_nametoindex(getenv("STAND_IN_NETDEV") ?: "lo") };
	if (getenv("STAND_IN_HOST")) {
		int host = atoi(getenv("STAND_IN_HOST")), rail = context->device - devices;
		char netdev[32];
		sprintf(netdev, "h%dp%d", host, rail);
		entry->ndev_ifindex = if_nametoindex(netdev);
		memcpy(entry->gid.raw + 12, (uint8_t[]){ 10, index, host, rail + 1 }, 4);
	}
	return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *opened)
{
	struct verbs_context *table = NEW(struct verbs_context);
	*table = (struct verbs_context){
		.sz = sizeof(*table), .query_device_ex = query_device_ex, .query_rt_values = is_plain() ? NULL : query_clock,
		.modify_qp_rate_limit = limit_rate, .create_wq = create_wq, .modify_wq = modify_wq, .destroy_wq = destroy_wq,
		.create_rwq_ind_table = create_table, .destroy_rwq_ind_table = destroy_table, .create_qp_ex = create_qp_ex,
		.create_cq_ex = create_cq_ex, .ibv_create_flow = create_flow, .ibv_destroy_flow = destroy_flow,
		.context = { .device = opened, .abi_compat = __VERBS_ABI_IS_EXTENDED,
			     .ops = { .poll_cq = poll_cq, .req_notify_cq = arm, .post_send = post_send, .post_recv = post_recv } },
	};
	return &table->context;
}

int ibv_close_device(struct ibv_context *context) { return free(verbs_get_ctx(context)), 0; }

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = NEW(struct ibv_pd);
	return pd->context = context, pd;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr *mr = NEW(struct ibv_mr);
	/* Some hosts reach the link's rate only with relaxed ordering. */
	REQUIRE(access & IBV_ACCESS_LOCAL_WRITE && access & IBV_ACCESS_RELAXED_ORDERING);
	*mr = (struct ibv_mr){ .context = pd->context, .pd = pd, .addr = addr, .length = length, .lkey = 1, .rkey = 1 };
	return mr;
}

int ibv_dealloc_pd(struct ibv_pd *pd) { return free(pd), 0; }
int ibv_dereg_mr(struct ibv_mr *mr) { return free(mr), 0; }
