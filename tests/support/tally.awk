# Reads CTest's log, names what was skipped, and prints the totals of Check's tests. Fails if one
# failed or, with strict=ON, if anything was skipped.

/^[0-9]+\/[0-9]+ Testing: / {
    checks = failures = skips = 0
}

/^[0-9]+%: Checks: [0-9]+, Failures: [0-9]+, Errors: [0-9]+$/ {
    checks += $3
    failures += $5 + $7
}

/^(partly )?skipped: / {
    if (!($0 in named))
        print
    named[$0] = has_skipped = 1
    skips += $1 == "skipped:"
}

# Check counts a skipped test as passed. A program that gave no account of itself counts as one.
/^Test (Passed|Failed)\.$/ {
    if ($2 == "Failed." && failures == 0) {
        checks++
        failures++
    }
    if (checks < failures + skips)
        checks = failures + skips
    passed += checks ? checks - failures - skips : 1
    failed += failures
    skipped += skips
}

END {
    is_refused = has_skipped && strict == "ON"
    if (is_refused)
        print "--strict allows no skip; supply what these tests need"
    printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
    exit failed > 0 || is_refused
}
