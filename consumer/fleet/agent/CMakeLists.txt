target_sources(tw_fleet PRIVATE
  agent.c
  announcement.c
  daemon.c
  ledger.c
  orders.c
  policy.c
  recording.c
  standing.c
  task.c
  uploader.c
)
