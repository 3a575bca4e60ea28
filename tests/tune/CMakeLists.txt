ridge_test(ridge_lab ridge_tune ridge_workshop)
