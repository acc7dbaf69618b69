extends: amazon
data: {dataset: civilcomments}
