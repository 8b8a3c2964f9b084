# Adds up gcovr's CSV, which is sorted by file name, by folder.

function print_row(name, n_run, n_lines) {
    printf "%-24s %6d %6d %6.1f%%\n", name, n_lines, n_lines - n_run, 100 * n_run / n_lines
}

NR > 1 && $2 > 0 {
    folder = split($1, parts, "/") > 2 ? parts[1] "/" parts[2] : parts[1]
    if (!(folder in lines))
        folders[++n_folders] = folder
    lines[folder] += $2
    run[folder] += $3
    all_lines += $2
    all_run += $3
}

END {
    printf "%-24s %6s %6s %7s\n", "FOLDER", "LINES", "MISSED", "RUN"
    for (i = 1; i <= n_folders; i++)
        print_row(folders[i], run[folders[i]], lines[folders[i]])
    print_row("total", all_run, all_lines)
}
