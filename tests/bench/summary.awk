# Prints a table for each row of tests/bench/run, from the lines that `library` records:
#
#   ROW ROUND value MEASURE SUBJECT VALUE UNIT STORED
#   ROW ROUND ratio MEASURE A B RELATION TARGET
#   ROW ROUND bound MEASURE SUBJECT "" RELATION TARGET
#   ROW ROUND note TEXT
#   ROW ROUND failure
BEGIN {
    FS = "\t"
    LINE = "  %-34s %10s %-9s %19s %8s  %s"
}

# Lists keep the order in which their items first came.
function enlist(list, item) {
    if (!((list, item) in is_listed))
        items[list, ++n_items[list]] = item
    is_listed[list, item]
}

{
    enlist("rows", $1)
    if ($2 > n_rounds)
        n_rounds = $2
}

$3 == "note" { enlist($1 " notes", $4) }

$3 == "failure" {
    enlist($1 " notes", "FAILED in round " $2)
    enlist("failed rows", $1)
}

$3 == "value" {
    enlist($1 " measures", $4)
    enlist($1 SUBSEP $4 " subjects", $5)
    series = $1 SUBSEP $4 ":" $5
    sum[series, $2] += $6
    n_summed[series, $2]++
    unit[series] = $7
    if ($8 != "") {
        stored_sum[series] += $8 < 1 ? $8 : 1 # a surplus does not make up for another round's loss
        n_stored[series]++
    }
}

$3 == "ratio" || $3 == "bound" {
    enlist($1 " measures", $4)
    enlist($1 SUBSEP $4 " checks", $5 FS $6 FS $7 FS $8)
}

function series_of(row, measure, subject) {
    return (row SUBSEP measure ":" subject) in unit ? row SUBSEP measure ":" subject \
                                                    : row SUBSEP subject
}

function value_in(series, round) {
    return sum[series, round] / n_summed[series, round]
}

# Fills `sorted` with each round's value of a, or of a / b, and returns how many there are.
function gather(a, b,    round, n, value, i) {
    for (round = 1; round <= n_rounds; round++) {
        if (!((a, round) in sum) || (b != "" && !((b, round) in sum && value_in(b, round) != 0)))
            continue
        value = value_in(a, round) / (b == "" ? 1 : value_in(b, round))
        for (i = n++; i > 0 && sorted[i] > value; i--)
            sorted[i + 1] = sorted[i]
        sorted[i + 1] = value
    }
    return n
}

function median(n) {
    return (sorted[int((n + 1) / 2)] + sorted[int(n / 2) + 1]) / 2
}

function figure(x,    size) {
    size = x < 0 ? -x : x
    return sprintf(size >= 1000 || x == int(x) ? "%.0f" : size >= 100 ? "%.1f" : \
                   size >= 1 ? "%.2f" : "%.3g", x)
}

# The mean of the rounds, rounded down, so that 100% means every event of every round.
function stored_share(series) {
    if (!(series in n_stored))
        return ""
    return sprintf("%.2f%%", int(10000 * stored_sum[series] / n_stored[series]) / 100)
}

function lost_some(series) {
    return series in n_stored && stored_sum[series] < n_stored[series]
}

function print_line(label, n, its_unit, stored, verdict,    line) {
    line = sprintf(LINE, label, n ? figure(median(n)) : "-", its_unit,
                   n ? figure(sorted[1]) " to " figure(sorted[n]) : "", stored, verdict)
    sub(/ +$/, "", line)
    print line
}

function meets(value, relation, target) {
    return relation == "<=" ? value <= target + 0 : value >= target + 0
}

# A dropped event is cheap, so a target that was met with losses is not counted as held.
function judge(n, is_ratio, relation, target, has_loss,    i, n_met, holds) {
    n_targets++
    if (n == 0)
        return "not measured"
    for (i = 1; i <= n; i++)
        n_met += meets(sorted[i], relation, target)
    holds = is_ratio ? meets(median(n), relation, target) : n_met == n
    n_held += holds && !has_loss
    n_lossy += holds && has_loss
    n_missed += !holds
    return sprintf("%s (met in %d of %d)",
                   !holds ? "MISSED" : has_loss ? "EVENTS LOST" : "holds", n_met, n)
}

function print_check(row, measure, check,    part, a, b, n, verdict) {
    split(check, part, FS)
    a = series_of(row, measure, part[1])
    b = part[2] == "" ? "" : series_of(row, measure, part[2])
    n = gather(a, b)
    if (part[3] != "")
        verdict = part[3] " " part[4] " " \
                  judge(n, b != "", part[3], part[4], lost_some(a) || lost_some(b))
    if (b == "")
        print_line(part[1], n, n ? unit[a] : "", stored_share(a), verdict)
    else if (n || verdict != "")
        print_line(part[1] " / " part[2], n, "times", "", verdict)
}

function has_bound(checks, subject,    i) {
    for (i = 1; i <= n_items[checks]; i++)
        if (index(items[checks, i], subject FS FS) == 1)
            return 1
    return 0
}

function print_measure(row, measure,    subjects, checks, i, subject, series) {
    print measure
    subjects = row SUBSEP measure " subjects"
    checks = row SUBSEP measure " checks"
    for (i = 1; i <= n_items[subjects]; i++) {
        subject = items[subjects, i]
        series = series_of(row, measure, subject)
        if (!has_bound(checks, subject))
            print_line(subject, gather(series, ""), unit[series], stored_share(series), "")
    }
    for (i = 1; i <= n_items[checks]; i++)
        print_check(row, measure, items[checks, i])
}

function print_row(row,    i) {
    printf "%-36s %10s %-9s %19s %8s  %s\n", "== " row, "median", "", "range", "stored", "target"
    for (i = 1; i <= n_items[row " measures"]; i++)
        print_measure(row, items[row " measures", i])
    for (i = 1; i <= n_items[row " notes"]; i++)
        print "Note: " items[row " notes", i]
    print ""
}

END {
    for (r = 1; r <= n_items["rows"]; r++)
        print_row(items["rows", r])
    printf "Targets: %d held, %d met with events lost, %d missed, %d not measured\n", n_held,
           n_lossy, n_missed, n_targets - n_held - n_lossy - n_missed
    for (r = 1; r <= n_items["failed rows"]; r++)
        print "The row " items["failed rows", r] " FAILED, so its targets may be left out above"
}
