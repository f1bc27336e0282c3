# The file's last value is the function. It returns a status and a body.
sub {
    my ($request) = @_;
    return (200, ($ENV{GREETING} // 'Hello') . " from Perl, $request->{method} $request->{target} $request->{body}\n");
}
