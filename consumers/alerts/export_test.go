package alerts

import "time"

func init() { noGuardAfter = 2 * time.Second }
