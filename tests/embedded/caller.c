/* A C user of rsquared.h: threads score their own share of the rows, which are then merged. */
#include <pthread.h>
#include <rsquared.h>
#include <stddef.h>

enum { THREADS = 8, BATCH = 37 };

typedef struct {
    const rsquared_api *api;
    const double *y, *p;
    const float *narrow_y, *narrow_p;
    int64_t rows;
    int is_narrow, faults;
    double *r2;
    rsquared_state state;
} share;

static void *work(void *argument) {
    share *s = (share *)argument;
    for (int64_t at = 0; at < s->rows; at += BATCH) {
        int64_t n = s->rows - at < BATCH ? s->rows - at : (int64_t)BATCH;
        s->faults |= s->is_narrow
            ? s->api->update_f32(&s->state, s->narrow_y + at, s->narrow_p + at, NULL, n)
            : s->api->update_f64(&s->state, s->y + at, s->p + at, NULL, n);
    }
    for (int again = 0; again < 1000; again++)
        s->faults |= s->is_narrow ? s->api->score_f32(s->narrow_y, s->narrow_p, s->rows, s->r2)
                                  : s->api->score_f64(s->y, s->p, s->rows, s->r2);
    return NULL;
}

int score_in_threads(const rsquared_api *api, const double *y, const double *p,
                     const float *narrow_y, const float *narrow_p, int64_t rows_each,
                     double *r2_each, rsquared_state *total, rsquared_scores *scores) {
    pthread_t threads[THREADS];
    share shares[THREADS];
    int faults = api->version < RSQUARED_API_VERSION;
    for (int t = 0; t < THREADS; t++) {
        int64_t at = t * rows_each;
        share s = {api, y + at, p + at, narrow_y + at, narrow_p + at, rows_each,
                   t % 2, 0, r2_each + t, {{0}}};
        shares[t] = s;
        if (pthread_create(threads + t, NULL, work, shares + t)) return -1;
    }
    for (int t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
        faults |= shares[t].faults | api->merge(total, &shares[t].state);
    }
    return faults | api->read(total, 3, scores);
}
