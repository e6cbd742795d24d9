/* Puts the code that a plain start never runs at the end of the file. The kernel maps 64 KiB around each page that a
 * process touches, and does so again after a fork. So this order saves resident memory, and speeds up a hand-over.
 * A pattern that matches too much or too little costs only time and memory, which scripts/bench shows.
 * In a Rust symbol, each name follows its length. */

/* These do run, but would match a pattern below. */
SECTIONS {
  .text.usual : {
    *(.text.*13drop_in_place* .text.*8run7prepare* .text.*12check_exists* .text.*12check_access* .text.*8errno_of*)
    *(.text.*25warn_of_lost_capabilities* .text.*8Iterator4next* .text.*7raw_vec* .text.dummy*)
  }
} INSERT BEFORE .text;

SECTIONS {
  /* This runs if there are any options. */
  .text.clap : { *(.text.*12clap_builder* .text.*8clap_lex* .text.*6reader5parse*) }
  .text.seldom : {
    *(.text.*9stand_ins* .text.*3cli5flock* .text.*3cli4help* .text.*8mistakes* .text.*9endpoints* .text.*6native5steps*)
    *(.text.*7started* .text.*8wrappers* .text.*6status* .text.*7install1* .text.*9libraries* .text.*8diagnose*)
    *(.text.*6stages7prepare* .text.*6stages6output* .text.*12dependencies* .text.*4wait8endpoint* .text.*4wait5child*)
    *(.text.*4wait4port* .text.*4lock6record* .text.*10own_record* .text.*4lock6holder* .text.*12lock_holders*)
    *(.text.*9listeners* .text.*7sockets* .text.*2os5draft* .text.*8calendar* .text.*12signal_names* .text.*9leftovers*)
    *(.text.*4core3net* .text.*3std3net* .text.*9backtrace* .text.*9panicking* .text.*3fmt8builders* .text.*7unicode*)
    *(.text.*7anstyle* .text.*3fmt5Debug*)
    *libc.a:*lookup*(.text*) *libc.a:*res*_*(.text*) *libc.a:resolvconf*(.text*) *libc.a:*addrinfo*(.text*)
    *libc.a:dn*(.text*) *libc.a:inet*(.text*) *libc.a:if_*(.text*) *libc.a:intscan*(.text*) *libc.a:qsort*(.text*)
    *libc.a:mb*(.text*) *libc.a:strstr*(.text*) *libc.a:realpath*(.text*) *libc.a:fgets*(.text*) *libc.a:__stdio*(.text*)
    *libc.a:aligned_alloc*(.text*) *libc.a:realloc*(.text*)
  }
} INSERT AFTER .fini;
