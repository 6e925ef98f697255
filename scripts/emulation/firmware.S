/* A 64 KiB ROM that enters an uncompressed Linux, already in memory, by the PVH boot protocol.
 * It spares the emulator a BIOS, a boot loader, a disk and the decompression.
 * The script `bochs` defines the upper-case names. */

    .code16
reset:
    cli
    lgdtl %cs:gdt_pointer - reset
    mov $0x11, %eax /* protected mode */
    mov %eax, %cr0
    ljmpl $8, $protected

    .code32
protected:
    mov $16, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss

    /* Bochs 2.7 loads a RAM image into consecutive host blocks, but assigns those blocks to guest
     * addresses in the order of first use. Reading the image from end to end makes the two agree. */
    mov $KERNEL_START, %esi
1:  mov (%esi), %eax
    add $4096, %esi
    cmp $INITRD_START + INITRD_SIZE, %esi
    jb 1b

    mov $start_info, %ebx
    mov $KERNEL_ENTRY, %eax
    jmp *%eax

    .balign 8
gdt: /* null, flat code, flat data */
    .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
gdt_pointer:
    .word gdt_pointer - gdt - 1
    .long gdt

    .balign 8
start_info:
    .long 0x336ec578, 1, 0, 1 /* magic, version, flags, number of modules */
    .quad initrd, command_line, 0, memory_map
    .long 2, 0 /* rows of the memory map */
initrd:
    .quad INITRD_START, INITRD_SIZE, 0, 0
memory_map: /* start, size, 1 for RAM */
    .quad 0, 0x9f000, 1
    .quad 1 << 20, (MEMORY_MIB - 1) << 20, 1
command_line:
    .asciz COMMAND_LINE

    .org 0xfff0 /* where the processor starts */
    .code16
    ljmp $0xf000, $0
    .org 0x10000
