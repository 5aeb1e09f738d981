// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A module for emulated guests. The kernel patches its running code by way of a breakpoint. QEMU
 * drops its translation of a byte just before it stores there, so another CPU can translate the
 * breakpoint afresh, and go on meeting it after it has gone. That would be an oops. Storing the
 * byte once more drops that translation too.
 *
 * Linux 6.1 and older hang instead, and are not helped: kprobes retry before notifiers run.
 */
#include <asm/processor-flags.h>
#include <linux/kdebug.h>
#include <linux/module.h>
#include <linux/ptrace.h>

#define BREAKPOINT	0xcc

/* write_cr0() refuses to lift the write protection. */
static void rewrite(u8 *code)
{
	unsigned long cr0 = read_cr0();

	asm volatile("mov %1, %%cr0; lock orb $0, %0; mov %2, %%cr0"
		     : "+m"(*code) : "r"(cr0 & ~X86_CR0_WP), "r"(cr0) : "cc", "memory");
}

static int on_trap(struct notifier_block *block, unsigned long event, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	u8 *code;

	if (event != DIE_INT3 || user_mode(regs))
		return NOTIFY_DONE;
	code = (u8 *)regs->ip - 1;
	if (READ_ONCE(*code) == BREAKPOINT)
		return NOTIFY_DONE;
	rewrite(code);
	regs->ip--;
	return NOTIFY_STOP;
}

static struct notifier_block notifier = { .notifier_call = on_trap };

static int __init retranslate_init(void)
{
	return register_die_notifier(&notifier);
}
module_init(retranslate_init);

MODULE_DESCRIPTION("Recovers from QEMU's stale translations of patched code");
MODULE_LICENSE("Dual BSD/GPL");
