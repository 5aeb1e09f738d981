// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* /dev/weft: copying arguments in and out, and who may make which call. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "admin.h"
#include "busy_poll.h"
#include "connect.h"
#include "device.h"
#include "dgram.h"
#include "job.h"
#include "local.h"
#include "mr.h"
#include "rma.h"
#include "stream.h"

struct client {
	struct weft_node *node;	/* its namespace is held */
	struct mutex attaching;	/* so that only one thread does */
	struct weft_cdm *cdm;	/* set once */
};

union args {
	struct weft_attach attach;
	struct weft_id_range range;
	struct weft_id_enable enable;
	struct weft_dgram_post post;
	struct weft_dgram_test test;
	struct weft_dgram_cancel cancel;
	struct weft_vc_connect connect;
	struct weft_vc_handle handle;
	struct weft_vc_map map;
	struct weft_vc_send send;
	struct weft_vc_poll poll;
	struct weft_mr_pin pin;
	struct weft_mr_key key;
	struct weft_mr_counter counter;
	struct weft_rma rma;
	struct weft_node_info info;
	struct weft_list list;
	struct weft_tunables tunables;
	struct weft_keys keys;
	struct weft_job_spec spec;
	struct weft_job_name job;
};

enum need {
	NEED_NOTHING,
	NEED_CDM,
	NEED_ADMIN,
};

#define COMMAND(name, need) \
	[_IOC_NR(WEFT_IOC_##name)] = { WEFT_IOC_##name, need }

static const struct command {
	unsigned int code;
	enum need need;
} commands[] = {
	COMMAND(ATTACH,		NEED_NOTHING),
	COMMAND(ID_ALLOC,	NEED_CDM),
	COMMAND(ID_FREE,	NEED_CDM),
	COMMAND(ID_ENABLE,	NEED_CDM),
	COMMAND(DGRAM_POST,	NEED_CDM),
	COMMAND(DGRAM_TEST,	NEED_CDM),
	COMMAND(DGRAM_CANCEL,	NEED_CDM),
	COMMAND(VC_CONNECT,	NEED_CDM),
	COMMAND(VC_CLOSE,	NEED_CDM),
	COMMAND(VC_MAP,		NEED_CDM),
	COMMAND(VC_WAKE,	NEED_CDM),
	COMMAND(VC_SEND,	NEED_CDM),
	COMMAND(VC_POLL,	NEED_CDM),
	COMMAND(MR_REG,		NEED_CDM),
	COMMAND(MR_CLOSE,	NEED_CDM),
	COMMAND(MR_COUNT,	NEED_CDM),
	COMMAND(RMA,		NEED_CDM),
	COMMAND(NODE_INFO,	NEED_NOTHING),
	COMMAND(LIST,		NEED_NOTHING),
	COMMAND(NODE_SET,	NEED_ADMIN),
	COMMAND(KEY_SET,	NEED_ADMIN),
	COMMAND(JOB_ADD,	NEED_ADMIN),
	COMMAND(JOB_DEL,	NEED_ADMIN),
};

static struct weft_cdm *client_cdm(struct client *client)
{
	return smp_load_acquire(&client->cdm); /* pairs with attach() */
}

static int attach(struct client *client, struct weft_attach *args)
{
	struct weft_cdm *cdm;

	if (!current->mm)
		return -EPERM;
	if (mutex_lock_killable(&client->attaching))
		return -EINTR;
	cdm = client->cdm ? ERR_PTR(-EISCONN) : weft_cdm_attach(client->node, args);
	if (!IS_ERR(cdm))
		smp_store_release(&client->cdm, cdm); /* pairs with client_cdm() */
	mutex_unlock(&client->attaching);
	return PTR_ERR_OR_ZERO(cdm);
}

static int may_use(const struct weft_cdm *cdm)
{
	if (!cdm)
		return -ENOTCONN;
	if (cdm->mm != current->mm)
		return -EPERM;
	return READ_ONCE(cdm->dead) ? -ESHUTDOWN : 0;
}

static int dispatch(struct client *client, struct weft_cdm *cdm, unsigned int code, union args *a)
{
	switch (code) {
	case WEFT_IOC_ATTACH:
		return attach(client, &a->attach);
	case WEFT_IOC_ID_ALLOC:
		return weft_id_alloc(cdm, &a->range);
	case WEFT_IOC_ID_FREE:
		return weft_id_free(cdm, &a->range);
	case WEFT_IOC_ID_ENABLE:
		return weft_id_enable(cdm, &a->enable);
	case WEFT_IOC_DGRAM_POST:
		return weft_dgram_post(cdm, &a->post);
	case WEFT_IOC_DGRAM_TEST:
		return weft_dgram_test(cdm, &a->test);
	case WEFT_IOC_DGRAM_CANCEL:
		return weft_dgram_cancel(cdm, &a->cancel);
	case WEFT_IOC_VC_CONNECT:
		return weft_connect(cdm, &a->connect);
	case WEFT_IOC_VC_CLOSE:
		return weft_vc_close_handle(cdm, &a->handle);
	case WEFT_IOC_VC_MAP:
		return weft_local_map(cdm, &a->map);
	case WEFT_IOC_VC_WAKE:
		return weft_local_wake(cdm, &a->handle);
	case WEFT_IOC_VC_SEND:
		return weft_stream_send(cdm, &a->send);
	case WEFT_IOC_VC_POLL:
		return weft_busy_poll(cdm, &a->poll);
	case WEFT_IOC_MR_REG:
		return weft_mr_register(cdm, &a->pin);
	case WEFT_IOC_MR_CLOSE:
		return weft_mr_close(cdm, &a->key);
	case WEFT_IOC_MR_COUNT:
		return weft_mr_set_counter(cdm, &a->counter);
	case WEFT_IOC_RMA:
		return weft_rma(cdm, &a->rma);
	case WEFT_IOC_NODE_INFO:
		return weft_admin_info(client->node, &a->info);
	case WEFT_IOC_LIST:
		return weft_admin_list(client->node, &a->list);
	case WEFT_IOC_NODE_SET:
		return weft_admin_tune(client->node, &a->tunables);
	case WEFT_IOC_KEY_SET:
		return weft_admin_keys(client->node, &a->keys);
	case WEFT_IOC_JOB_ADD:
		return weft_job_add(client->node, &a->spec);
	case WEFT_IOC_JOB_DEL:
		return weft_job_delete(client->node, &a->job);
	}
	return -ENOTTY;
}

/* The caller's structure may be a later, longer version of ours. */
static int copy_out(void __user *to, size_t theirs, const union args *args, size_t ours)
{
	if (copy_to_user(to, args, ours) || (theirs > ours && clear_user(to + ours, theirs - ours)))
		return -EFAULT;
	return 0;
}

static noinline int call(struct client *client, const struct command *command, size_t size,
			 void __user *user)
{
	bool in = _IOC_DIR(command->code) & _IOC_WRITE, out = _IOC_DIR(command->code) & _IOC_READ;
	struct weft_cdm *cdm = client_cdm(client);
	size_t ours = _IOC_SIZE(command->code);
	union args args __uninitialized;
	int err = 0;

	if (command->need == NEED_CDM)
		err = may_use(cdm);
	else if (command->need == NEED_ADMIN && !capable(CAP_NET_ADMIN))
		err = -EPERM;
	if (err)
		return err;
	if (size < ours)
		return -EINVAL;

	if (in)
		err = copy_struct_from_user(&args, ours, user, size);
	else
		memset(&args, 0, ours);
	/* A call whose answer cannot be stored must fail before it has any effect. */
	if (!err && in && out)
		err = copy_out(user, size, &args, ours);
	if (!err)
		err = dispatch(client, cdm, command->code, &args);
	return err || !out ? err : copy_out(user, size, &args, ours);
}

static int kick(struct client *client, unsigned long flags)
{
	struct weft_cdm *cdm = client_cdm(client);

	return may_use(cdm) ?: weft_sq_kick(cdm, flags);
}

/* A shorter way to the same than ioctl(2), which asks every security module first. */
static int device_fsync(struct file *file, loff_t start, loff_t end, int datasync)
{
	return kick(file->private_data, 0);
}

static long device_ioctl(struct file *file, unsigned int code, unsigned long arg)
{
	struct client *client = file->private_data;
	const struct command *command;
	unsigned int nr = _IOC_NR(code);

	if (code == WEFT_IOC_KICK)
		return kick(client, arg);

	if (nr >= ARRAY_SIZE(commands))
		return -ENOTTY;
	command = &commands[array_index_nospec(nr, ARRAY_SIZE(commands))];
	if (!command->code || ((code ^ command->code) & ~IOCSIZE_MASK))
		return -ENOTTY;
	return call(client, command, _IOC_SIZE(code), (void __user *)arg);
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct weft_cdm *cdm = client_cdm(file->private_data);

	if (!cdm)
		return EPOLLERR;
	poll_wait(file, &cdm->wait, table);
	smp_mb(); /* pairs with wq_has_sleeper() in weft_cdm_wake() */
	return weft_cdm_poll(cdm);
}

static int device_open(struct inode *inode, struct file *file)
{
	struct weft_node *node = weft_node_of(current->nsproxy->net_ns);
	struct client *client;

	if (IS_ERR(node))
		return PTR_ERR(node);
	client = kzalloc(sizeof(*client), WEFT_GFP_USER);
	if (!client)
		return -ENOMEM;

	get_net(node->net);
	client->node = node;
	mutex_init(&client->attaching);
	file->private_data = client;
	return nonseekable_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	struct client *client = file->private_data;

	if (client->cdm) {
		weft_cdm_kill(client->cdm);
		weft_cdm_put(client->cdm);
	}
	put_net(client->node->net);
	kfree(client);
	return 0;
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.poll = device_poll,
	.fsync = device_fsync,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "weft",
	.fops = &device_fops,
	.mode = 0666,
};

int __init weft_device_init(void)
{
	return misc_register(&device);
}

void weft_device_exit(void)
{
	misc_deregister(&device);
}
