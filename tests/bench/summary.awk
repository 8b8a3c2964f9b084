# Medians of lines that read: case, tracer, thread ns, process ns, and perhaps events stored.

function insert(column, key, value,    i) {
  for (i = runs[key]; i > 1 && sorted[column, key, i - 1] > value; i--)
    sorted[column, key, i] = sorted[column, key, i - 1]
  sorted[column, key, i] = value
}

function median(column, key,    n) {
  n = runs[key]
  return (sorted[column, key, int((n + 1) / 2)] + sorted[column, key, int(n / 2) + 1]) / 2
}

{
  key = $1 " " $2
  if (++runs[key] == 1)
    keys[++n_keys] = key
  insert("thread", key, $3 + 0)
  insert("process", key, $4 + 0)
  if (NF > 4)
    stored[key] += $5
}

END {
  row = "%-15s %-10s %9s %16s %10s %8s %10s %13s\n"
  printf row, "case", "tracer", "thread ns", "range", "process ns", "stored", "/ counter", "lttng / this"
  for (k = 1; k <= n_keys; k++) {
    key = keys[k]
    split(key, part, " ")
    cost = median("thread", key)
    peer = part[1] " lttng"
    printf row, part[1], part[2], sprintf("%.2f", cost),
      sprintf("%.2f-%.2f", sorted["thread", key, 1], sorted["thread", key, runs[key]]),
      sprintf("%.2f", median("process", key)),
      key in stored ? sprintf("%.2f%%", 100 * stored[key] / runs[key] / events) : "-",
      sprintf("%.2f", cost / median("thread", "counter-read -")),
      peer in runs ? sprintf("%.1f", median("thread", peer) / cost) : "-"
  }
}
