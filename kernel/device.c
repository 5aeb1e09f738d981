// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* /dev/weft: copying arguments in and out, and who may make which call. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "device.h"
#include "nic/admin.h"
#include "nic/ask.h"
#include "nic/attach.h"
#include "nic/busy_poll.h"
#include "nic/close.h"
#include "nic/connect.h"
#include "nic/dgram.h"
#include "nic/mailbox.h"
#include "nic/mr.h"
#include "nic/netns.h"
#include "nic/rma_call.h"
#include "nic/rx.h"
#include "nic/sq.h"

struct client {
	struct weft_node *node;	/* its namespace is held */
	struct mutex attaching;	/* so that only one thread does */
	struct weft_cdm *cdm;	/* set once */
};

enum need {
	NEED_NOTHING,
	NEED_CDM,
	NEED_ADMIN,
};

/* Each ioctl: who may call it, its handler, what that acts on, and its structure */
#define COMMANDS(X) \
	X(ATTACH,       NEED_NOTHING, attach,                client, weft_attach) \
	X(LOCALS,       NEED_CDM,     weft_set_locals,       cdm,    weft_locals) \
	X(ID_ALLOC,     NEED_CDM,     weft_id_alloc,         cdm,    weft_id_range) \
	X(ID_FREE,      NEED_CDM,     weft_close_ids,        cdm,    weft_id_range) \
	X(ID_ENABLE,    NEED_CDM,     weft_id_enable,        cdm,    weft_id_enable) \
	X(DGRAM_POST,   NEED_CDM,     weft_dgram_post,       cdm,    weft_dgram_post) \
	X(DGRAM_TEST,   NEED_CDM,     weft_dgram_test,       cdm,    weft_dgram_test) \
	X(DGRAM_CANCEL, NEED_CDM,     weft_dgram_cancel,     cdm,    weft_dgram_cancel) \
	X(VC_CONNECT,   NEED_CDM,     weft_connect,          cdm,    weft_vc_connect) \
	X(VC_CLOSE,     NEED_CDM,     weft_close_vc,         cdm,    weft_vc_handle) \
	X(VC_MAP,       NEED_CDM,     weft_mailbox_map,      cdm,    weft_vc_map) \
	X(VC_PAUSE,     NEED_CDM,     weft_rx_pause,         cdm,    weft_vc_handle) \
	X(VC_WAKE,      NEED_CDM,     weft_mailbox_wake,     cdm,    weft_vc_handle) \
	X(VC_SEND,      NEED_CDM,     weft_sq_send,          cdm,    weft_vc_send) \
	X(VC_POLL,      NEED_CDM,     weft_busy_poll,        cdm,    weft_vc_poll) \
	X(MR_REG,       NEED_CDM,     weft_mr_register,      cdm,    weft_mr_spec) \
	X(MR_CLOSE,     NEED_CDM,     weft_close_mr,         cdm,    weft_mr_key) \
	X(MR_COUNT,     NEED_CDM,     weft_mr_set_counter,   cdm,    weft_mr_counter) \
	X(RMA,          NEED_CDM,     weft_rma,              cdm,    weft_rma) \
	X(NODE_INFO,    NEED_NOTHING, weft_admin_info,       node,   weft_node_info) \
	X(LIST,         NEED_NOTHING, weft_admin_list,       node,   weft_list) \
	X(ASK,          NEED_NOTHING, weft_ask,              node,   weft_ask) \
	X(NODE_SET,     NEED_ADMIN,   weft_admin_tune,       node,   weft_tunables) \
	X(KEY_SET,      NEED_ADMIN,   weft_admin_keys,       node,   weft_keys) \
	X(JOB_ADD,      NEED_ADMIN,   weft_admin_add_job,    node,   weft_job_spec) \
	X(JOB_DEL,      NEED_ADMIN,   weft_admin_delete_job, node,   weft_job_name)

#define MEMBER(name, need, handler, object, type)	struct type name;
#define ENTRY(name, need, handler, object, type) \
	[_IOC_NR(WEFT_IOC_##name)] = { WEFT_IOC_##name, need },
#define CASE(name, need, handler, object, type) \
	case WEFT_IOC_##name: return handler(object, &args->name);

union args {
	COMMANDS(MEMBER)
};

static const struct command {
	unsigned int code;
	enum need need;
} commands[] = {
	COMMANDS(ENTRY)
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

static int dispatch(struct client *client, struct weft_cdm *cdm, unsigned int code,
		    union args *args)
{
	struct weft_node *node = client->node;

	switch (code) {
	COMMANDS(CASE)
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

static long device_ioctl(struct file *file, unsigned int code, unsigned long arg)
{
	struct client *client = file->private_data;
	const struct command *command;
	unsigned int nr = _IOC_NR(code);

	if (nr >= ARRAY_SIZE(commands))
		return -ENOTTY;
	command = &commands[array_index_nospec(nr, ARRAY_SIZE(commands))];
	if (!command->code || ((code ^ command->code) & ~IOCSIZE_MASK))
		return -ENOTTY;
	return call(client, command, _IOC_SIZE(code), (void __user *)arg);
}

/*
 * The kick. As an ioctl, on its way through the security modules, a 64 B message takes 10%
 * longer. They have nothing to decide: the poller drains the same queue with no call at all.
 */
static loff_t device_llseek(struct file *file, loff_t flags, int whence)
{
	struct weft_cdm *cdm = client_cdm(file->private_data);

	if (whence != WEFT_SEEK_KICK)
		return -ESPIPE;
	return may_use(cdm) ?: weft_sq_kick(cdm, flags);
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct weft_cdm *cdm = client_cdm(file->private_data);

	if (!cdm)
		return EPOLLERR;
	poll_wait(file, &cdm->wait, table);
	smp_mb(); /* pairs with wq_has_sleeper() in weft_cdm_wake() */
	return weft_rx_poll(cdm);
}

static int device_open(struct inode *inode, struct file *file)
{
	struct weft_node *node = weft_node_get(current->nsproxy->net_ns);
	struct client *client;

	if (IS_ERR(node))
		return PTR_ERR(node);
	client = kzalloc(sizeof(*client), WEFT_GFP_USER);
	if (!client)
		return -ENOMEM;

	get_net(node->transport.udp.net);
	client->node = node;
	mutex_init(&client->attaching);
	file->private_data = client;
	return 0;
}

static int device_release(struct inode *inode, struct file *file)
{
	struct client *client = file->private_data;

	if (client->cdm) {
		weft_cdm_kill(client->cdm);
		weft_cdm_put(client->cdm);
	}
	put_net(client->node->transport.udp.net);
	kfree(client);
	return 0;
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.llseek = device_llseek,
	.poll = device_poll,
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
