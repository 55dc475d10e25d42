# Does the usual work of client.py sooner, since Perl starts several times as fast as Python.
#
#     [UNAWAITED=1] perl -T client.pl AGENT [SOCKETS WATCHED] || PERL_STATUS=$? python3 -I -S client.py AGENT ...
#
# It hands the hook's input to a daemon that answers, and leaves all else to client.py by exiting with a failure.
# It loads no module, since each would cost more than the rest. The numbers are those of 64-bit Linux.

my ($AF_UNIX, $SOCK_STREAM, $SOCK_NONBLOCK, $SOL_SOCKET, $SCM_RIGHTS) = (1, 1, 2048, 1, 1);
my ($MSG_NOSIGNAL, $EPIPE, $POLLIN, $POLLRDHUP) = (0x4000, 32, 1, 0x2000);
my %SYSCALLS = (62 => [46, 271], 183 => [211, 73]);    # by the machine in an ELF header: x86-64 and AArch64
my $PATIENCE_SECONDS = 1;
my $BRIEF_FOR_SECONDS = 60;
my $WAITED_IN_VAIN = 75;    # the exit status that tells client.py not to send the input again

# -T keeps PERL5OPT and PERL5LIB out. It also distrusts arguments, until they have been through a pattern.
my ($here, $agent, $sockets) = map { /(.*)/s } $0 =~ s{/[^/]*$}{}r, @ARGV;
my ($folder, $name) = $sockets ? ($sockets, "$<.sock") : ($here, "witness.sock");

open(my $program, "<:raw", "/proc/self/exe") or exit 1;
sysread($program, my $header, 20);
my ($class, $machine) = unpack("x4 C x13 v", $header);
my ($sendmsg, $ppoll) = @{ $class == 2 && $SYSCALLS{$machine} or exit 1 };
exit 1 if !-S STDIN or time - (stat "$ENV{HOME}/.cache/sentinel/unanswered")[9] <= $BRIEF_FOR_SECONDS;

socket(my $daemon, $AF_UNIX, $SOCK_STREAM | $SOCK_NONBLOCK, 0) or exit 1;
chdir($folder) and connect($daemon, pack("S Z*", $AF_UNIX, $name)) or exit 1;

my $line = "$agent\n";
my $iovec = pack("P Q", $line, length $line);
my $cmsghdr = pack("Q i i i x4", 20, $SOL_SOCKET, $SCM_RIGHTS, fileno STDIN);
my $msghdr = pack("x16 P Q P Q x8", $iovec, 1, $cmsghdr, length $cmsghdr);
syscall($sendmsg, fileno $daemon, $msghdr, $MSG_NOSIGNAL) > 0 or exit($! == $EPIPE ? 0 : 1);    # it may have refused already

# The daemon closes the connection when it has the report. With UNAWAITED it is enough that the agent has written all
# of it: the kernel then keeps it for the daemon, in its turn. If the hook ended sooner, the agent would stop writing.
my $input = exists $ENV{UNAWAITED} ? fileno STDIN : -1;
my $pollfds = pack("(i s x2)2", fileno $daemon, $POLLIN, $input, $POLLRDHUP);
my $timespec = pack("q x8", $PATIENCE_SECONDS);
exit(syscall($ppoll, $pollfds, 2, $timespec, 0, 0) ? 0 : $WAITED_IN_VAIN);
