repo:
  namespace: reltap
  api: v2.0
