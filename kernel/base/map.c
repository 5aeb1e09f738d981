// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Memory that the module shares with a process.
 *
 * The module makes each mapping itself, through a file that nobody else can
 * name. So there is no offset to guess, and a mapping does not keep /dev/weft
 * open: closing the device and losing the address space each end a CDM.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "compat.h"
#include "map.h"

struct mapping {
	const struct weft_area *area;
	struct page *extra;
	const struct weft_map_ops *ops;
	void *owner;
	bool used;
	atomic_t vmas;		/* two while a refused mremap() is undone */
};

/* Makes room for @size bytes, all told. */
int weft_area_init(struct weft_area *area, size_t size, gfp_t gfp)
{
	area->pages = kvmalloc_array(size >> PAGE_SHIFT, sizeof(*area->pages), gfp);
	return area->pages ? 0 : -ENOMEM;
}

/* Sizes are multiples of the page size. */
int weft_area_charge(struct weft_area *area, const struct weft_payer *payer, size_t size)
{
	if (!weft_charge(payer->account, WEFT_QUOTA_BYTES, size))
		return -EDQUOT;
	area->charged += size;
	return 0;
}

/* Adds pages that have been charged. After a failure it has some of them. */
int weft_area_fill(struct weft_area *area, size_t size)
{
	for (; size; size -= PAGE_SIZE) {
		struct page *page = alloc_page(weft_gfp_mappable(WEFT_GFP_USER) | __GFP_ZERO);

		if (!page)
			return -ENOMEM;
		area->pages[area->count++] = page;
	}
	return 0;
}

int weft_area_grow(struct weft_area *area, const struct weft_payer *payer, size_t size)
{
	return weft_area_charge(area, payer, size) ?: weft_area_fill(area, size);
}

/* Adds the last @size bytes again, which makes a ring of them. */
void weft_area_repeat(struct weft_area *area, size_t size)
{
	unsigned int i, count = size >> PAGE_SHIFT;

	for (i = 0; i < count; i++, area->count++) {
		area->pages[area->count] = area->pages[area->count - count];
		get_page(area->pages[area->count]);
	}
}

void weft_area_free(struct weft_area *area, const struct weft_payer *payer)
{
	while (area->count)
		put_page(area->pages[--area->count]);
	kvfree(area->pages);
	weft_uncharge(payer->account, WEFT_QUOTA_BYTES, area->charged);
}

static void mapping_open(struct vm_area_struct *vma)
{
	struct mapping *map = vma->vm_private_data;

	atomic_inc(&map->vmas);
}

static void mapping_close(struct vm_area_struct *vma)
{
	struct mapping *map = vma->vm_private_data;

	if (atomic_dec_and_test(&map->vmas) && map->ops->unmapped)
		map->ops->unmapped(map->owner);
}

static int mapping_may_split(struct vm_area_struct *vma, unsigned long address)
{
	return -EINVAL;
}

static int mapping_mremap(WEFT_MREMAP_ARGS)
{
	return -EINVAL;
}

/* Every page is mapped from the start, but MADV_DONTNEED takes them out again. */
static vm_fault_t mapping_fault(struct vm_fault *vmf)
{
	const struct mapping *map = vmf->vma->vm_private_data;

	vmf->page = vmf->pgoff < map->area->count ? map->area->pages[vmf->pgoff] : map->extra;
	if (!vmf->page)
		return VM_FAULT_SIGBUS;
	get_page(vmf->page);
	return 0;
}

static const struct vm_operations_struct mapping_vm_ops = {
	.fault = mapping_fault,
	.open = mapping_open,
	.close = mapping_close,
	.may_split = mapping_may_split,
	.mremap = mapping_mremap,
};

static int mapping_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct mapping *map = file->private_data;
	unsigned long count = map->area->count;
	int err;

	/* remap_file_pages() comes here again. */
	if (map->used)
		return -EINVAL;
	map->used = true;

	/* VM_IO keeps MADV_DOFORK from undoing VM_DONTCOPY. */
	vm_flags_set(vma, VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	err = vm_insert_pages(vma, vma->vm_start, map->area->pages, &count);
	if (!err && map->extra)
		err = vm_insert_page(vma, vma->vm_end - PAGE_SIZE, map->extra);
	if (err)
		return err;

	vma->vm_private_data = map;
	vma->vm_ops = &mapping_vm_ops;
	mapping_open(vma);
	return 0;
}

static int mapping_release(struct inode *inode, struct file *file)
{
	struct mapping *map = file->private_data;

	map->ops->release(map->owner);
	kfree(map);
	return 0;
}

static const struct file_operations mapping_fops = {
	.owner = THIS_MODULE,
	.mmap = mapping_mmap,
	.release = mapping_release,
};

/* Maps @area, and then @extra if there is one. Consumes a reference to @owner, even on failure. */
int weft_map(const struct weft_area *area, struct page *extra, const struct weft_map_ops *ops,
	     void *owner, u64 *address)
{
	size_t size = weft_area_size(area) + (extra ? PAGE_SIZE : 0);
	struct mapping *map = kmalloc(sizeof(*map), WEFT_GFP_USER);
	struct file *file = ERR_PTR(-ENOMEM);
	unsigned long start;

	if (map) {
		*map = (struct mapping){ .area = area, .extra = extra, .ops = ops, .owner = owner };
		file = anon_inode_getfile("[weft]", &mapping_fops, map, O_RDWR);
	}
	if (IS_ERR(file)) {
		kfree(map);
		ops->release(owner);
		return PTR_ERR(file);
	}

	start = vm_mmap(file, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, 0);
	fput(file);
	if (IS_ERR_VALUE(start))
		return start;
	*address = start;
	return 0;
}
