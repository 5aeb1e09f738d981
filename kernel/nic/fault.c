// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Page faults on behalf of softirq. A lane whose bytes miss the cache of the address space
 * refuses them, and a worker resumes the lane once it has faulted the pages in. Moves wait
 * likewise.
 *
 * A fault may never end. So each CDM has workqueues of its own, which no other waits for,
 * and a fault holds the CDM and the module, but nothing that an exit waits for. Results have
 * one to themselves, since the process may get what it needs to end a peer's fault.
 */
#include <linux/delay.h>
#include <linux/module.h>

#include "../transport/input.h"
#include "fault.h"

struct fault {
	struct work_struct work;
	struct weft_cdm *cdm;
	struct weft_vc *vc;
	enum weft_stall *stall;
	void (*resume)(struct weft_vc *vc, bool own);
	bool own;
	struct weft_miss miss;
};

/* Freeing a CDM destroys its workqueues, so faults let go of their CDMs on this one. */
static struct workqueue_struct *leaving;

static void leave(struct work_struct *work)
{
	struct fault *fault = container_of(work, struct fault, work);
	struct weft_cdm *cdm = fault->cdm;

	weft_vc_put(fault->vc);
	weft_payer_free(&cdm->payer, fault, sizeof(*fault));
	weft_cdm_put(cdm);
	module_put(THIS_MODULE);
}

static void serve(struct work_struct *work)
{
	struct fault *fault = container_of(work, struct fault, work);
	struct weft_chan *chan = &fault->vc->chan;
	int err = 0;

	if (!READ_ONCE(fault->cdm->dead))
		err = weft_space_fault(&fault->cdm->mrs->space, &fault->miss);
	/* The lane will miss again, unless its process's end comes first. */
	if (err && err != -EFAULT)
		msleep(WEFT_MEMORY_DELAY / USEC_PER_MSEC);

	local_bh_disable();
	spin_lock(&chan->lock);
	*fault->stall = err == -EFAULT ? WEFT_STALL_FAILED : WEFT_STALL_NONE;
	fault->resume(fault->vc, fault->own);
	weft_chan_finish(chan, weft_now());
	local_bh_enable();

	INIT_WORK(work, leave);
	queue_work(leaving, work);
}

/* Results come in one lane, and the peer's requests in the other. */
void weft_fault_resume_lane(struct weft_vc *vc, bool own)
{
	weft_chan_resume(&vc->chan, own ? WEFT_LANE_RESPONSE : WEFT_LANE_REQUEST);
}

/*
 * Under the lock of @vc, which has its CDM; @resume gets the lock, and perhaps no CDM. @own: the
 * pages are for an operation of this end's. Returns false if there is no memory.
 */
bool weft_fault_start(struct weft_vc *vc, bool own, enum weft_stall *stall, struct weft_miss miss,
		      void (*resume)(struct weft_vc *vc, bool own))
{
	struct weft_cdm *cdm = vc->cdm;
	struct fault *fault = weft_payer_alloc(&cdm->payer, sizeof(*fault), WEFT_GFP_ATOMIC);

	if (IS_ERR(fault))
		return false;
	*fault = (struct fault){
		.cdm = cdm,
		.vc = vc,
		.stall = stall,
		.resume = resume,
		.own = own,
		.miss = miss,
	};
	*stall = WEFT_STALL_WAITING;
	__module_get(THIS_MODULE);
	weft_cdm_get(cdm);
	weft_chan_get(&vc->chan);
	weft_stat(cdm->node->transport.stats, WEFT_STAT_FAULTS);
	INIT_WORK(&fault->work, serve);
	if (own)
		queue_work(cdm->mrs->result_faults, &fault->work);
	else
		queue_work_node(cpu_to_node(READ_ONCE(cdm->mrs->cpu)), cdm->mrs->faults,
				&fault->work);
	return true;
}

int __init weft_faults_init(void)
{
	leaving = alloc_workqueue("weft", WQ_UNBOUND, 0);
	return leaving ? 0 : -ENOMEM;
}

void weft_faults_exit(void)
{
	destroy_workqueue(leaving);
}
