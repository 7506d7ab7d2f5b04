// A kernel of `geometry_`, `params_` and buffers, which runs alone or as the jobs of a batch (device/stream/batcher.h).
// It has PARAMETERS, and starts with OPEN_JOB. After that group_id() counts within its job.

#if JOBS == 1
#define PARAMETERS BUFFERS Geometry geometry_, SCRATCH Params params_
#define OPEN_JOB
#else
typedef struct {
  Geometry geometry;
  Params params;
} Job;

typedef struct {
  int of[JOBS];
} FirstGroups;

#define PARAMETERS global const Job* restrict jobs_, FirstGroups first_groups_ ALL_BUFFERS
#define TAKE_JOB(j, buffers)                                                 \
  if (launch_group_ >= first_groups_.of[j]) {                                \
    job_ = jobs_ + j, group_ = launch_group_ - first_groups_.of[j], buffers; \
  }
#define FIND_JOB                                                    \
  const int launch_group_ = get_group_id(0) + get_global_offset(0); \
  int group_ = launch_group_;                                       \
  global const Job* job_ = jobs_;                                   \
  CHOOSE_BUFFERS
#undef group_id
#define group_id() group_

#if CPU_STYLE
#define OPEN_JOB                             \
  FIND_JOB                                   \
  const Geometry geometry_ = job_->geometry; \
  const Params params_ = job_->params;
#else
#define OPEN_JOB FIND_JOB
#define geometry_ job_->geometry
#define params_ job_->params
#endif
#endif
