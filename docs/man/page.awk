# Turns the output of --help into a man page. `generate` sets the variables.
#
# Help is a usage, paragraphs, and sections under a line such as "Flags:". In those, an indented
# line is an item: a term, two spaces or more, and a text that may go on in lines indented further.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    sub(/^\./, "\\\\\\&.", text)
    return text
}

function print_item(line,    term) {
    term = line
    sub(/  .*/, "", term)
    line = substr(line, length(term) + 1)
    sub(/^ +/, "", line)
    print ".TP"
    if (section == "SUBCOMMANDS" || section == "ACTIONS")
        print ".BR " escaped(name "-" term) " (1)"
    else
        print "\\fB" escaped(term) "\\fR"
    if (line != "")
        print escaped(line)
}

BEGIN {
    printf ".TH %s 1 %s \"%s\" \"tracewire manual\"\n.nh\n.ad l\n", toupper(name), date, version
    print ".SH NAME"
    print escaped(name " - " tolower(substr(summary, 1, 1)) substr(summary, 2))
    print ".SH " (section = "SYNOPSIS")
}

section == "SYNOPSIS" && NF == 0 {
    print ".SH " (section = "DESCRIPTION")
    next
}

section == "SYNOPSIS" {
    if (NR > 1)
        print ".br"
    sub(/^(Usage:)? +/, "")
    print escaped($0)
    next
}

NF == 0 {
    is_after_gap = 1
    next
}

is_after_gap && /^[A-Z][A-Za-z ]*:$/ {
    section = toupper(substr($0, 1, length($0) - 1))
    print ".SH " section (section == "EXAMPLES" ? "\n.nf" : "")
    is_after_gap = 0
    next
}

section == "EXAMPLES" {
    print escaped(substr($0, 3))
    next
}

section == "DESCRIPTION" && /^ / {
    print (is_after_gap ? ".PP\n" : "") ".nf\n" escaped($0) "\n.fi"
    is_after_gap = 0
    next
}

/^ / {
    is_continued = /^        /
    sub(/^ +/, "")
    if (is_continued)
        print escaped($0)
    else
        print_item($0)
    is_after_gap = 0
    next
}

{
    print (is_after_gap ? ".PP\n" : "") escaped($0)
    is_after_gap = 0
}

END {
    print ".fi"
    while ((getline line < more) > 0)
        print line
    print ".SH SEE ALSO"
    n_pages = split(see_also, pages, " ")
    for (i = 1; i <= n_pages; i++)
        print ".BR " escaped(pages[i]) " (1)" (i < n_pages ? "," : "")
}
